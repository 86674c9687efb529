# Jobs run sequentially in this process (the default)
name: serial
