# Zhao, Li and Lee, "The Benefits of Incorporating Shape Priors in Contrastive Learning": section 3.3 and
# appendix E. What the recipes share is the defaults in config.yaml; docs/paper.md lists our guesses.
settings:
  datasets: [imagenette, stl10, imagenet100]
  methods: [spcl, moco, spcl+moco, pcl, spcl+pcl]
  epochs: [50, 100, 150, 200, 300, 400]
  evaluations: [linear, style]
  silhouettes: tracer
  style_transfer: adain
grids:
  - {}  # Tables 1 to 5, Figures 2 and 3
  - {datasets: stl10, methods: shapeproto, epochs: 100}  # Table 6
  - {datasets: stl10, methods: [moco+spcl, pcl+spcl], epochs: 200}  # Table 7
  - {datasets: imagenet100, methods: [moco, pcl, spcl], epochs: 400, evaluations: smoothgrad}  # Figures 4, 5
  - {datasets: imagenet100, methods: [pcl, spcl+pcl, spcl], epochs: 400, evaluations: ami}  # Figures 6, 7
# With fewer pretraining images than this, the preset's clusters shrink in proportion.
sized_for: 9469
recipes:
  imagenette: &imagenette
    lr: 0.03
    queue_size: 128
    num_negative_prototypes: 128
    probe_epochs: 20
    probe_lr: 0.03
  folder: *imagenette
  stl10:
    lr: 0.3
    image_size: 96
    stored_size: 96
    centre_crop: 1
    probe_epochs: 20
    probe_lr: 0.3
  imagenet100:
    lr: 0.3
    probe_epochs: 100
    probe_lr: 0.3
