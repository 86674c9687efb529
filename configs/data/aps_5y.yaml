# @package _global_
# CasFlow's protocol on the full APS citation set, five years to twenty
defaults: [aps, _self_]
task:
  observe: 1826d
