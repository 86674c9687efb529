# @package _global_
# Benchmark: reply trees of r/ireland, 1h to 24h
data:
  path: ${oc.env:CASCNET_DATA,data}/reddit_ireland/events.parquet
task:
  observe: 1h
  horizon: 24h
  min_observed: 2
