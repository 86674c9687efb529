# This library's model: a distribution of growth, for any window and horizon
name: cascnet
