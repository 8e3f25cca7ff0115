# What ends `spcl COMMAND --help`: the command's most common settings, and examples.
settings:
  images: DIR, a folder of your images, or a table that lists them
  preset: NAME, the recipe and grid to start from, such as quick or paper
  methods: A,B, such as simclr,simclr-shape
  epochs: N, passes over the training images
  seeds: 0,1,2. Two or more give intervals
  backbone: NAME of a classifier of torchvision's, or timm:NAME
  study: NAME, its folder under results/
  test: DIR,DIR, more labelled sets to score on
  evaluations: A,B, such as linear,knn,style,cues
  classes: A,B,C or a text file, the names of a head's outputs in order
  image_size: N, the side in pixels that the network sees
  head: new, to train a classifier for the folder's classes
  plain: true, to train a baseline too, with head=new
  blend: 0 (the initial model) to 2. More gives more shape
  device: cpu, cuda or mps
  threads: N, how many CPU threads a job may use
  precision: bf16 is faster where the hardware has it, and less exact
  store: DIR, where finished work is kept

commands:
  run:
    settings: [images, preset, methods, epochs, seeds, backbone, test, study]
    examples:
      - spcl run images=photos methods=simclr,simclr-shape seeds=0,1,2
      - spcl run results/paper/tables/table6.tex --profile slurm
  plan:
    settings: [images, preset, methods, epochs, seeds, backbone, study]
    examples:
      - spcl plan images=photos seeds=0,1,2
      - spcl plan results/paper/tables/table6.tex --gpu H100
  check:
    settings: [images, preset, methods, backbone, device]
    examples: [spcl check images=photos, spcl check preset=paper datasets=stl10]
  status:
    examples: [spcl status, spcl status quick]
  report:
    examples: [spcl report, spcl report quick]
  clean:
    settings: [store]
    examples: [spcl clean, spcl clean results/quick --delete]
  evaluate:
    settings: [images, test, evaluations, classes, backbone, image_size, device]
    examples:
      - spcl evaluate timm:resnet18.tv_in1k images=photos --out answer
      - spcl evaluate first.pt second.pt test=sketches --out compared
  finetune:
    settings: [images, head, plain, test, blend, epochs, device]
    examples:
      - spcl finetune timm:resnet18.tv_in1k images=photos --out tuned
      - spcl finetune timm:resnet18.tv_in1k images=photos head=new --out tuned
  predict:
    settings: [classes, backbone, image_size, device, threads, precision]
    examples:
      - spcl predict tuned sketches --out answers.csv
      - spcl predict model.pt photo.jpg classes=cat,dog --out answer.csv
  export:
    settings: [classes, backbone, image_size]
    examples:
      - spcl export tuned tuned.onnx
      - spcl export results/quick/cells/photos/spcl/e20/seed0 my-model
  embed:
    settings: [backbone, image_size, device, threads]
    examples:
      - spcl embed hf:facebook/dinov2-small photos features.npz
      - spcl embed tuned photos features.npz device=cpu
  silhouettes:
    settings: [device, threads]
    examples: [spcl silhouettes photos masks, spcl silhouettes photos masks --backend grabcut]
  bench:
    settings: [preset, backbone, image_size, device]
    examples: [spcl bench, "spcl bench preset=quick --contenders spcl,lightly"]
