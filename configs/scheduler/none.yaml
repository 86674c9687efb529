# A constant learning rate
name: none
