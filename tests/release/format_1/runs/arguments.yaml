model:
  embedding_size: 4
  head:
  - 4
  hidden_size: 6
  name: deephawkes
trainer:
  accelerator: cpu
  max_epochs: 5
