# @package _global_
# CasFlow's protocol on the full Twitter hashtag set, 1d to 32d
data:
  path: ${oc.env:CASCNET_DATA,data}/twitter/dataset.txt
  follow_up: 32d
task:
  observe: 1d
  horizon: 32d
  min_observed: 10
  published_before: "2012-04-11"
  timezone: Asia/Shanghai
split:
  method: casflow
