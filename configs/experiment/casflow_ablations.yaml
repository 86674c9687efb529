# @package _global_
# CasFlow with subsets of its inputs and branches, and in its authors' configuration
model:
  name: casflow
variants:
  full: {}
  local: {model.user_graph: false}
  global: {model.wavelets: false}
  temporal: {model.wavelets: false, model.user_graph: false}
  structural: {model.time: false, model.count_bins: 1}
  recurrent: {model.branches: recurrent}
  variational: {model.branches: variational}
  no_flows: {model.flows: 0}
  authors:
    model.target: count
    model.count_bins: 0
    model.gru_sizes: [256, 128]
    model.latent_size: 64
    model.min_user_cascades: 1
    fit.lr: 0.0005
