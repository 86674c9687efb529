# @package _global_
# CasFlow's protocol on the full APS citation set, three years to twenty
data:
  path: ${oc.env:CASCNET_DATA,data}/aps/dataset.txt
  follow_up: 7305d
task:
  observe: 1095d
  horizon: 7305d
  min_observed: 10
  published_before: "1997-01-01"
split:
  method: casflow
