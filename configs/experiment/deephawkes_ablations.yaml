# @package _global_
# DeepHawkes with one component at a time removed, and in its authors' configuration
model:
  name: deephawkes
variants:
  full: {}
  linear: {model.head: []}
  embedding: {model.encoder: user, model.decay: false}
  path: {model.decay: false}
  # Without the L1 and L2 penalties and the final ReLU of the authors' code.
  authors:
    {model.pooling: sum, model.dropout: 0.2, model.min_user_cascades: 1, trainer.gradient_clip_val: 100}
