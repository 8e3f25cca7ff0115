"""The built-in data sets. Each is a module of `spcl.datasets`, with the same name."""

DATASETS = [
    "shapes",
    "imagenette",
    "stl10",
    "imagenet100",
]
OWN_IMAGES = "folder"  # the data set that `images=` gives
