# @package _global_
# Benchmark: Weibo reposts of the CED set, 1h to 24h
data:
  path: ${oc.env:CASCNET_DATA,data}/weibo_ced/events.parquet
task:
  observe: 1h
  horizon: 24h
  min_observed: 10
