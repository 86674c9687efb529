# @package _global_
# Counts: points of Hacker News stories, 2h to 6h
data:
  path: ${oc.env:CASCNET_DATA,data}/hackernews_points/counts.parquet
task:
  observe: 2h
  horizon: 6h
