# @package _global_
# Adoption: sites that quote a phrase, with FOREST's split
data:
  path: ${oc.env:CASCNET_DATA,data}/next_user/memetracker
  time_unit: h
