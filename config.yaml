# Settings for a study. Uncomment a key to lay it over the preset; --configfile and --config go over this file.
# A list may be written [a, b], a,b or as one value. Relative paths start in the working folder.
# Where a key has no fixed default, the value shown is an example. The others hold unless a preset in workflow/presets/
# says different.
# To try several values of a key, write it as in `sweep_lr: [0.03, 0.1]`. See docs/sweeps.md.

### The study

## The recipe and grid that your keys are laid over. `quick` when `images` is given (demo, quick, paper,
## shape-augmentation).
# preset: demo

## Name of the folder under results/. Default: the preset's name.
# study: my-study

## Built-in data sets (shapes, imagenette, stl10, imagenet100).
# datasets: [shapes]

## Such as simclr-shape, spcl, byol, dino, supervised-shapeaug or A+B. docs/methods.md lists them all.
# methods: [random, moco, pcl, spcl, spcl+moco]

## Epoch budgets. Each is a run with its own schedule.
# epochs: [20]

## Two or more give intervals and verdicts.
# seeds: [0]

## What to measure in each cell (linear, knn, style, smoothgrad, ami, cues, ood, prototypes, fusion, test, dist, dial).
# evaluations: [linear, knn, style, smoothgrad]

## Where work that all studies share is kept.
# store: store

### Data

## Your own images, in place of the preset's data sets: a folder, a table that lists them, or Parquet files.
# images: photos

## Silhouettes for `images`, under the same relative paths.
# masks: photo-masks

## The folders or splits of `images` to train on and to hold out, or `none` for no splits. Default: by name.
# split_folders: [site_a, site_b]

## The values of black and white in `images` of more than 8 bits. Default: the fewest bits that hold them all.
# pixel_range: [0, 4095]

## What marks the object in `masks`: light, dark, nonzero, or its numbers. Default: found from the masks.
# mask_object: [1, 3]

## Your ImageNet folder, for imagenet100.
# imagenet: /data/imagenet

## A text file with one WordNet id a line. Default: CMC's 100 classes.
# imagenet_classes: classes.txt

## `paper` pools ImageNet's two splits and cuts them 7:3 (paper, standard).
# imagenet_split: paper

## An Imagenette archive or unpacked folder that you have, in place of the download.
# imagenette: imagenette2.tgz

## An STL-10 archive or unpacked folder that you have, in place of the download.
# stl10: stl10_binary.tar.gz

## Training images of each class in `shapes`.
# shapes_per_class: 300

## Give each class of `shapes` a colour of its own too, so that a network can choose between shape and
## texture.
# shapes_coloured: false

## Share of each class to hold out where spcl makes the split.
# val_fraction: 0.2

## Score on `val_fraction` of the training images, held out, and leave the validation images unread.
# tuning: false

## Leave out and record files that do not decode, rather than stop.
# skip_unreadable: false

## Training images are packed in their own proportions, with at most the pixels of a square of this side.
# stored_size: 448

### Silhouettes and styles

## Ignored where `masks` is given. `exact` is the outline that `shapes` was drawn with (tracer, dinov2,
## grabcut, exact).
# silhouettes: dinov2

## tracer_b7.pth, if you have it, in place of the download.
# tracer_weights: tracer_b7.pth

## A folder of paintings, each of which makes a styled test set.
# styles: paintings

## Without `styles`: three downloaded public-domain works, or three generated patterns (famous, generated).
# paintings: famous

## How images are repainted (adain, gram).
# style_transfer: gram

## A folder with vgg_normalised.pth and decoder.pth, in place of the downloads.
# adain_weights: adain

## The weights of the ResNet-18 whose features give `gram` its loss (imagenet, untrained).
# gram_features: imagenet

## Steps to fit each of `gram`'s networks.
# gram_steps: 300

## Largest side of the patches that they are fitted on. Below 96 it makes the fit quicker.
# gram_crop: 48

### Pretraining

## One of torchvision's classifiers, timm:NAME for one of timm's networks, or `small`, a four-block ResNet.
# backbone: resnet18

## Side of a transformer's patches. Default: the network's own.
# patch_size: 8

## Output size of the projection head.
# embedding_size: 256

## Side of the views that the network sees.
# image_size: 224

## Share of the shorter side that unaugmented views keep.
# centre_crop: 0.875

## How an image is resized for scoring (bilinear, bicubic, nearest, lanczos).
# interpolation: bilinear

## How it is made square for scoring, in timm's words: by cutting, stretching or padding (center, squash,
## border).
# crop_mode: center

## Images a step, over all GPUs.
# batch_size: 128

## Parts of a batch that are normalised apart. Keys are shuffled among them.
# batch_norm_groups: 8

## The optimiser of pretraining (sgd, adam, adamw, lars, soap).
# optimiser: sgd

## Highest learning rate. It falls along a cosine, or with init= in a line.
# lr: 0.03

## Share of the steps over which the learning rate first rises from 0.
# lr_warmup_share: 0.0

## The optimiser's momentum, which is Adam's β₁.
# momentum: 0.9

## The optimiser's weight decay.
# weight_decay: 0.0001

## Momentum of MoCo's key encoder. That of BYOL's and DINO's teacher rises from this to 1.
# key_momentum: 0.999

## τ of the contrastive losses, and the mean concentration of the prototypes in MoCo's own embedding.
# temperature: 0.1

## Negative keys.
# queue_size: 1024

## K of each clustering.
# clusters: [2000, 4000, 6000]

## Prototypes to contrast with an image's own, capped at what exists.
# num_negative_prototypes: 1024

## α, which keeps small clusters from getting too large a concentration.
# concentration_alpha: 10.0

## Epochs at the start without prototypes.
# warmup_epochs: 20

## Epochs after which a hybrid changes to its second method.
# switch_epoch: 100

## Share of a hybrid's epochs after switch_epoch over which its first prototype term fades out. 0 is the
## paper's.
# fade_share: 0.0

## Weight of the shape term.
# shape_weight: 1.0

## What embeds the silhouettes. `auto` is the network for MoCo, as in the paper, and else their edges (auto, network,
## edges).
# shape_embedding: auto

## Weight, within the shape term, of predicting each view's silhouette from the last maps. The paper has none.
# mask_weight: 0.0

## Earlier stages of a ResNet, from 1 to 3, that get shape prototypes of their own. The paper has none.
# prototype_layers: []

## Share of the silhouettes, the most uncertain, to leave out of the shape term. The paper leaves out none.
# doubtful_share: 0.0

## Weight of a term that keeps colour in the features, by predicting each view's. The papers have none.
# colour_weight: 0.0

## Which of an image's two views a -shapeaug method makes shape-focused (both, one).
# shapeaug_views: both

## A folder of images in CGN's format, in place of those that spcl composes from the training images.
# counterfactuals: cgn-images

## Last epochs of a supervised variant's budget, which continue from plain `supervised`. With 0 it starts
## afresh.
# finetune_epochs: 0

## Least share of an image's area that a random crop keeps.
# crop_scale: 0.2

## Strength of brightness, contrast and saturation jitter.
# jitter: 0.4

## Strength of hue jitter.
# hue_jitter: 0.1

## Share of views whose colours are jittered.
# jitter_probability: 0.8

## Share of views turned grey.
# grey_probability: 0.2

## Share of views blurred, with σ from 0.1 to 2 pixels.
# blur_probability: 0.5

## Whether half of the views are mirrored. Turn it off for classes that are each other's mirror images.
# flip: true

## The number format. `auto` scores in fp32, and trains in bf16 where it can, else fp16 on a GPU or fp32
## (auto, fp32, bf16, fp16).
# precision: auto

### Fine-tuning

## A model that every method starts from: a cell, a checkpoint, timm:NAME or hf:NAME. See docs/finetune.md.
# init: timm:resnet18.tv_in1k

## The mean that a checkpoint's inputs were normalised by, for pixels of 0 to 1. Default: ImageNet's.
# mean: [0.5, 0.5, 0.5]

## Their standard deviation.
# std: [0.5, 0.5, 0.5]

## If a checkpoint has two networks, the start of the keys to load.
# prefix: state_dict_ema

## The names of a head's outputs, in order, or a text file with one name a line. Default: the model's own.
# classes: [cat, dog]

## `new` trains a classifier for the classes of `images`. `keep` teaches shape to the head that `init` has.
# head: keep

## With head=new, also fine-tune on the photographs alone, as a baseline.
# plain: false

## Side of the views in fine-tuning. Default: image_size. Smaller ones are quicker, and teach less.
# training_size: 160

## What `distil` learns to see through. Drawn views need silhouettes.
# views: [drawn, retextured]

## How far to go from `init`, at 0, to the trained weights, at 1: up to 2, or `auto`. A change trains nothing.
# blend: 1.0

## Points of accuracy that blend=auto gives up, by its estimate. A change trains nothing.
# max_loss: 2.0

### Evaluation

## `sgd` is the papers' protocol, `logistic` fits cached, standardised features, `head` is a classifier's own
## (sgd, logistic, head).
# probe: sgd

## Epochs of the `sgd` probe. Its learning rate falls tenfold after 60% and 80% of them.
# probe_epochs: 20

## Initial learning rate of the `sgd` probe.
# probe_lr: 0.03

## Batch size of the `sgd` probe.
# probe_batch_size: 256

## Held-out images to score, or `all`. It limits the probe's training images too. `spcl evaluate` takes 2000.
# sample: all

## Neighbours that vote in `knn`.
# knn_neighbours: 20

## Held-out images to pick, by a fixed seed.
# smoothgrad_count: 4

## Held-out images to use instead, by their paths within the data set.
# smoothgrad_images: [val/cat/1.jpg, val/dog/7.jpg]

## Noisy copies of each image.
# smoothgrad_samples: 50

## σ of the noise, as a share of the input range.
# smoothgrad_noise: 0.15

## Held-out images that `cues` alters, picked by a fixed seed.
# cue_images: 1000

## More test sets, each in any form that `images` takes.
# test: [sketches, photos-2024]

## The folder of the DiST test of global shape, with original/, set1/ and set2/.
# dist: DiST

## A folder with some or all of the model-vs-human benchmark's 17 sets, in place of the download.
# ood: model-vs-human

## People's answers: the benchmark's raw-data folder. Default: `answers` or `raw-data` within `ood`.
# ood_answers: model-vs-human/raw-data

### The machine. Changing these never makes a result out of date

## `auto` takes an NVIDIA GPU if there is one. `mps` is a Mac's (auto, cpu, cuda, mps).
# device: auto

## GPUs for a training job, or with device=cpu its processes. `auto` takes one here, but asks a cluster for none.
# gpus: 1

## CPU threads a job.
# threads: 8

## Whether to compile the training step. `auto` does on a GPU.
# compile: auto

## Time between saves of a running training job.
# checkpoint_seconds: 180.0

## The longest time to ask a cluster for. A longer job continues in as many allocations as it needs.
# max_minutes: 1440
