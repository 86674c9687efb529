# @package _global_
# DeepHawkes' protocol on the full Weibo set, 1h to 24h
defaults: [weibo, _self_]
task:
  max_observed: 1000
split:
  method: deephawkes
