# Real photographs at a size that a CPU can train. docs/results.md has what it finds on Imagenette.
settings:
  datasets: imagenette
  methods: [random, moco, pcl, spcl, spcl+moco]
  epochs: 20
  evaluations: [linear, knn, style, smoothgrad]
  silhouettes: dinov2
  style_transfer: gram

  backbone: small
  embedding_size: 128
  stored_size: 108
  image_size: 48
  batch_size: 128
  batch_norm_groups: 2
  lr: 0.06
  key_momentum: 0.99
  queue_size: 1024
  # About one cluster for 100 to 400 images. With a fast key encoder, many more than that collapses.
  clusters: [25, 50, 100]
  warmup_epochs: 3
  switch_epoch: 10
  blur_probability: 0

  probe: logistic
  gpus: 0
  threads: 1
# With fewer pretraining images than this, the preset's clusters shrink in proportion.
sized_for: 7500
