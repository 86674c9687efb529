data:
  format: null
  columns: {}
  time_unit: null
  timezone: UTC
  date_order: null
  end: null
  dates: null
  items: null
  item_columns: []
  vectors: null
  stimulus: null
  graph: null
  graph_edges: follows
  communities: null
model:
  name: deephawkes
  embedding_size: 4
  hidden_size: 6
  encoder: path
  decay: true
  time_bins: 6
  pooling: log
  head:
  - 4
  dropout: 0.5
  min_user_cascades: 5
task:
  observe: 1h
  horizon: 24h
  min_observed: 1
  max_observed: null
  published_after: null
  published_before: null
  hours: null
  timezone: UTC
  planned_stimulus: false
  target: growth
  size: null
  top_percent: 10.0
  class_edges: []
  max_users: 500
  picks: shared
split:
  method: null
  file: null
  train: 0.7
  val: 0.15
  seed: 0
fit:
  lr: 0.005
  user_lr: 0.0005
  weight_decay: 0.01
  patience: 10
  batch_size: 32
  max_events: 50000
  bucket: 1
trainer:
  accelerator: cpu
  devices: 1
  max_epochs: 5
  gradient_clip_val: 5.0
  accumulate_grad_batches: 1
  check_val_every_n_epoch: 1
  precision: 32-true
  deterministic: false
logger:
  name: csv
  project: cascnet
  entity: null
  group: null
  offline: null
seed: 0
