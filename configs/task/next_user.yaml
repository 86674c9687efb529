# The next user to adopt, at each point of a cascade
target: next_user
