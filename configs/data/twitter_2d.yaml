# @package _global_
# CasFlow's protocol on the full Twitter hashtag set, 2d to 32d
defaults: [twitter, _self_]
task:
  observe: 2d
