# The appendix of the shape-focused augmentation paper: its table's ten rows, on ImageNet-100.
# docs/shape-augmentation.md lists our guesses.
settings:
  datasets: imagenet100
  imagenet_split: standard
  methods:
    [supervised, supervised-counterfactual, supervised-background, supervised-shapeaug,
     supcon, supcon-counterfactual, supcon-shapeaug, simclr, simclr-counterfactual, simclr-shapeaug]
  epochs: 350
  evaluations: [linear, ood]
  silhouettes: tracer
  style_transfer: adain

  backbone: resnet50
  embedding_size: 128
  temperature: 0.1
  crop_scale: 0.08
  jitter: 0.8
  hue_jitter: 0.2
  probe_epochs: 100
  probe_lr: 1.0
  probe_batch_size: 512
method_epochs:
  supervised: 200
  # That run's 200 epochs, and 45 more.
  supervised-counterfactual: 245
  supervised-background: 245
  supervised-shapeaug: 245
# With fewer pretraining images than this, the preset's clusters shrink in proportion.
sized_for: 9469
# A method's recipe is its variants' too. A variant's own values hold for its own epochs.
method_recipes:
  supervised:
    optimiser: adam
    lr: 0.001
    batch_size: 256
    finetune_epochs: 45
    probe: head
    # Crop and flip alone.
    jitter_probability: 0
    grey_probability: 0
    blur_probability: 0
  supervised-shapeaug:
    jitter_probability: 0.8
    grey_probability: 0.2
    blur_probability: 0.5
  simclr: &contrastive
    optimiser: lars
    lr: 0.3
    batch_size: 512
  supcon: *contrastive
