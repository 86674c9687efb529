# Whether the cascade will reach 100 events (task.size)
target: size
size: 100
