# The whole pipeline in a few minutes on two cores, on generated images, with nothing downloaded.
settings:
  datasets: shapes
  methods: [random, moco, pcl, spcl, spcl+moco]
  epochs: [3, 6]
  evaluations: [linear, knn, style]
  silhouettes: grabcut
  paintings: generated
  gram_features: untrained
  gram_steps: 150

  backbone: small
  embedding_size: 64
  stored_size: 48
  image_size: 32
  batch_size: 64
  batch_norm_groups: 2
  lr: 0.06
  key_momentum: 0.95
  temperature: 0.2
  queue_size: 128
  clusters: [8, 16, 32]
  warmup_epochs: 1
  switch_epoch: 4
  crop_scale: 0.6
  blur_probability: 0

  probe: logistic
  gpus: auto
  threads: 1
  compile: false
grids:
  - {}
  - {epochs: 6, evaluations: smoothgrad}
sized_for: 2400
recipes:
  shapes:
    silhouettes: exact
