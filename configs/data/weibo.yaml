# @package _global_
# CasFlow's protocol on the full Weibo set, 1h to 24h
data:
  path: ${oc.env:CASCNET_DATA,data}/weibo/dataset.txt
  follow_up: 24h
task:
  observe: 1h
  horizon: 24h
  min_observed: 10
  hours: [8, 19]
  timezone: Asia/Shanghai
split:
  method: casflow
