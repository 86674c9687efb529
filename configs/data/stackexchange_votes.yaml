# @package _global_
# Counts: upvotes per day of Stack Exchange questions, 24h to 30d
data:
  path: ${oc.env:CASCNET_DATA,data}/stackexchange_votes/counts.parquet
task:
  observe: 24h
  horizon: 30d
