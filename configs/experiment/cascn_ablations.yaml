# @package _global_
# CasCN with one component at a time changed, and in its authors' configuration
model:
  name: cascn
variants:
  full: {}
  gru: {model.encoder: graph_gru}
  gcn_lstm: {model.encoder: gcn_lstm}
  path: {model.encoder: paths}
  undirected: {model.directed: false}
  no_decay: {model.decay: false, model.count_bins: 1}
  order_1: {model.order: 1}
  order_3: {model.order: 3}
  lambda_2: {model.exact_scale: false}
  authors: {model.pooling: sum, model.count_bins: 0}
