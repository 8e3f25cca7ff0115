# What a learner, a transformer or an optimiser needs under any preset. Your own keys lie over all of it.

# From each paper, with its learning rate scaled to a batch of 128. docs/methods.md lists what is left out.
learners:
  byol: {optimiser: lars, lr: 0.1, weight_decay: 1.5e-6, lr_warmup_share: 0.01, key_momentum: 0.996}
  dino: {optimiser: adamw, key_momentum: 0.996}

# The rest is for training from nothing, and lies over the preset.
transformers: {optimiser: adamw, mask_weight: 0}

# A preset's learning rate is for SGD, and would ruin a run under these.
optimisers:
  adamw: {lr: 2.5e-4, weight_decay: 0.04, lr_warmup_share: 0.1}  # DINO's
  soap: {lr: 0.015, weight_decay: 0.2, lr_warmup_share: 0}
