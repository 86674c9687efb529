# Whether the cascade will be among the largest tenth (task.top_percent)
target: top
