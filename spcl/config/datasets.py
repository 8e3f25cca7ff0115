"""The built-in data sets, with their titles. Each is a module of `spcl.datasets`, with the same name."""

DATASETS = {
    "shapes": "Shapes",
    "imagenette": "Imagenette",
    "stl10": "STL-10",
    "imagenet100": "ImageNet-100",
}
OWN_IMAGES = "folder"  # the data set that `images=` gives
