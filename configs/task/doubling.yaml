# Whether the cascade will reach twice its observed size
target: double
