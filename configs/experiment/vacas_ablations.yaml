# @package _global_
# VaCas with one input or branch at a time removed
model:
  name: vacas
variants:
  full: {}
  temporal: {model.wavelets: false}
  structural: {model.time: false, model.count_bins: 1}
  recurrent: {model.branches: recurrent}
  variational: {model.branches: variational}
  no_counts: {model.count_bins: 0}
