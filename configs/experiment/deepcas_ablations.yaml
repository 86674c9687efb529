# @package _global_
# DeepCas' edge weightings and simpler encoders, and its authors' configuration; the last two need gensim
model:
  name: deepcas
variants:
  full: {}
  local_degree: {model.weighting: local_degree}
  global_degree: {model.weighting: global_degree}
  bag: {model.walk_length: 1}
  fixed: {model.attention: false}
  root: {model.starts: root}
  skip_gram: {model.pretrain: true, fit.user_lr: 5e-5}
  authors:
    {model.pretrain: true, fit.user_lr: 5e-5, model.sees_size: false, model.min_user_cascades: 1}
