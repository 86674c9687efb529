# @package _global_
# CasFlow's protocol on the full Weibo set, 30min to 24h
defaults: [weibo, _self_]
task:
  observe: 30min
  hours: [8, 18]
