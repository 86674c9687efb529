# @package _global_
# Benchmark: citations in arXiv HEP-PH, two years to five
data:
  path: ${oc.env:CASCNET_DATA,data}/hepph/cit-HepPh.txt.gz
task:
  observe: 730d
  horizon: 1826d
  min_observed: 5
