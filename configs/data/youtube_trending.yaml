# @package _global_
# Counts: views per day of trending YouTube videos, 24h to 4d
data:
  path: ${oc.env:CASCNET_DATA,data}/youtube_trending/counts.parquet
task:
  observe: 24h
  horizon: 4d
