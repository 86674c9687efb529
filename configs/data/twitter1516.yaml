# @package _global_
# Benchmark: retweets of Twitter15 and Twitter16, 1h to 24h
data:
  path: ${oc.env:CASCNET_DATA,data}/twitter1516/events.parquet
task:
  observe: 1h
  horizon: 24h
  min_observed: 10
