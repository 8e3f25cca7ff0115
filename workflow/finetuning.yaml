# The recipe with init=MODEL. It lies over any preset, and under the model's own preprocessing and your keys.
methods: {keep: distil, new: supervised-drawn}  # for each value of `head`
plain: supervised  # the baseline that plain=true adds

# The default budget is the number of epochs in which a method sees about `images_seen` images.
budgets:
  all: {images_seen: 4000, most_epochs: 4000}
  supervised: {most_epochs: 40}
  supervised-drawn: {images_seen: 6500}

settings:
  optimiser: soap
  lr: 1e-4
  lr_warmup_share: 0  # fine-tuning has a warm-up of its own
  momentum: 0.9
  weight_decay: 0
  batch_size: 32
  batch_norm_groups: 1
  compile: false
  threads: 8

  key_momentum: 0.99
  queue_size: 1024
  warmup_epochs: 0
  switch_epoch: 3
  finetune_epochs: 0

method_recipes:
  distil: {lr: 2e-4, batch_size: 8, crop_scale: 0.55, blend: auto}
  supervised: {optimiser: adamw, lr: 3e-5, crop_scale: 0.25, jitter: 0.8, hue_jitter: 0, grey_probability: 0,
               blur_probability: 0}
  supervised-drawn: {optimiser: soap, lr: 4e-4, crop_scale: 0.8, jitter: 0.3}
