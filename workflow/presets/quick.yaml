# Real photographs at a size that a CPU can train. docs/results.md has what it finds on Imagenette.
settings:
  datasets: imagenette
  methods: [random, simclr-shape, simclr, moco, pcl, spcl, spcl+moco]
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
  gpus: auto
  threads: 1
# Tuned on a split of Imagenette's training images. Each holds for the learner with any suffix, unless there is an init.
from_nothing:
  supervised: &shape_term
    mask_weight: 8
    warmup_epochs: 0
  supcon: *shape_term
  simclr: &tuned
    <<: *shape_term
    optimiser: soap
    batch_norm_groups: 1
    temperature: 0.2
    colour_weight: 1
  byol: &with_teacher
    <<: *tuned
    key_momentum: 0.9
  dino: *with_teacher
optimisers:
  adamw: {lr: 1e-3}
# With few images, these learners' batches shrink, as far as 32, until an epoch has this many steps.
steps_wanted: {simclr: 32, byol: 32, dino: 32}
# With fewer pretraining images than this, the preset's clusters shrink in proportion.
sized_for: 7500
