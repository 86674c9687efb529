# @package _global_
# Adoption: users of a tag on Android Stack Exchange, with a graph; one year to ten
data:
  path: ${oc.env:CASCNET_DATA,data}/next_user/android/cascades.txt
  graph: ${oc.env:CASCNET_DATA,data}/next_user/android/edges.txt
  graph_edges: mutual
  follow_up: 10y
task:
  observe: 1y
  horizon: 10y
split:
  purge: false  # The data spans less than the horizon.
