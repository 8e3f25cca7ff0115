"""Find a subset of classes in a user's ImageNet: sorted folders, the devkit's or Kaggle's layout, or tars."""

import io
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from spcl.errors import UserError
from spcl.files import read_csv
from spcl.images.layouts import ImageFile, Listing
from spcl.images.listing import IMAGE_SUFFIXES, list_images

KAGGLE = "ILSVRC/Data/CLS-LOC"
DEVKIT = "ILSVRC2012_devkit_t12"
DEVKIT_FILES = ("data/ILSVRC2012_validation_ground_truth.txt", "data/meta.mat")


@dataclass(frozen=True)
class ImageNetLayout:
    """Paths relative to the user's folder."""

    train: str  # a folder or a tar
    val: str  # the same
    val_labels: tuple[str, ...]  # Kaggle's CSV, the devkit's archive or its two files; none if val is sorted


def find_layout(root: Path, classes: Sequence[str]) -> ImageNetLayout:
    def first(*names: str) -> str | None:
        return next((name for name in names if (root / name).exists()), None)

    train = first("train", f"{KAGGLE}/train", "Data/CLS-LOC/train", "ILSVRC2012_img_train", "ILSVRC2012_img_train.tar")
    val = first("val", f"{KAGGLE}/val", "Data/CLS-LOC/val", "ILSVRC2012_img_val", "ILSVRC2012_img_val.tar")
    if not train or not val:
        raise UserError(
            f"imagenet={root} should hold train/ and val/, Kaggle's {KAGGLE}/, or ILSVRC2012_img_train.tar "
            "and ILSVRC2012_img_val.tar."
        )
    if any((root / val / wnid).is_dir() for wnid in classes):
        return ImageNetLayout(train, val, ())
    if labels := first("LOC_val_solution.csv", "../LOC_val_solution.csv", "../../../LOC_val_solution.csv"):
        return ImageNetLayout(train, val, (labels,))
    for devkit in (f"{DEVKIT}/", "devkit/", ""):
        if all((root / devkit / name).is_file() for name in DEVKIT_FILES):
            return ImageNetLayout(train, val, tuple(devkit + name for name in DEVKIT_FILES))
    if labels := first(f"{DEVKIT}.tar.gz"):
        return ImageNetLayout(train, val, (labels,))
    raise UserError(
        f"{root / val} has no folders for the chosen classes, and nothing labels its images. Put "
        f"{DEVKIT}.tar.gz or Kaggle's LOC_val_solution.csv in {root}."
    )


def list_classes(root: Path, place: str, split: str, classes: Sequence[str]) -> list[ImageFile]:
    """The images of `classes` in a folder of folders, a folder of tars, or a tar of tars."""
    inner_tars = {}
    if (root / place).is_file():
        inner_tars = {Path(member.name).stem: member for member in _members(root / place)}
    images, missing = [], []
    for wnid in classes:
        if (root / place / wnid).is_dir():
            found = list_flat(root, f"{place}/{wnid}")
        elif (root / place / f"{wnid}.tar").is_file():
            found = list_flat(root, f"{place}/{wnid}.tar")
        elif wnid in inner_tars:
            found = list_flat(root, place, inner_tars[wnid].offset_data)
        else:
            found = []
        images += [ImageFile(f"{split}/{wnid}/{image.path}", wnid, *image[2:]) for image in found]
        if not found:
            missing.append(wnid)
    if missing:
        raise UserError(
            f"{root / place} has no images of {len(missing)} of the {len(classes)} classes, such as "
            f"{', '.join(missing[:5])}. Complete it, or list the classes that you have in imagenet_classes=."
        )
    return images


def list_flat(root: Path, place: str, offset: int = 0) -> list[ImageFile]:
    """The images in a folder, or in the tar that starts `offset` bytes into a file, sorted by name."""
    if (root / place).is_dir():
        return [ImageFile(name, None, f"{place}/{name}") for name in list_images(root / place)]
    members = ((Path(member.name).name, member) for member in _members(root / place, offset))
    return sorted(
        ImageFile(name, None, place, member.offset_data, member.size)
        for name, member in members
        if name.lower().endswith(IMAGE_SUFFIXES) and name[0] != "."
    )


def _members(path: Path, offset: int = 0) -> Iterator[tarfile.TarInfo]:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            with tarfile.open(fileobj=file, mode="r:") as archive:
                yield from (member for member in archive if member.isfile())
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole tar archive ({error}). Download it again.") from error


def list_imagenet(root: Path, classes: Sequence[str]) -> Listing:
    layout = find_layout(root, classes)
    train = list_classes(root, layout.train, "train", classes)
    if not layout.val_labels:
        return Listing(train, list_classes(root, layout.val, "val", classes), list(classes))

    files = [root / name for name in layout.val_labels]
    try:
        wnids = _kaggle_labels(files[0]) if files[0].suffix == ".csv" else _devkit_labels(files)
    except (ValueError, LookupError, EOFError, OSError, tarfile.TarError) as error:
        raise UserError(f"Cannot read labels from {files[0]} ({error!r}). Download it again.") from error
    images = {Path(image.path).stem: image for image in list_flat(root, layout.val)}
    wanted = {name: wnid for name, wnid in wnids.items() if wnid in classes}
    if odd := sorted((images.keys() - wnids.keys()) | (wanted.keys() - images.keys())):
        raise UserError(
            f"{root / layout.val} and {files[0]} disagree: {len(odd)} images, such as {odd[0]}, are in only "
            "one of them. Unpack the validation images again."
        )
    val = [ImageFile(f"val/{wnid}/{images[name].path}", wnid, *images[name][2:]) for name, wnid in wanted.items()]
    return Listing(train, val, list(classes))


def _kaggle_labels(path: Path) -> dict[str, str]:
    return {row["imageid"]: row["predictionstring"].split()[0] for row in read_csv(path)}


def _devkit_labels(files: Sequence[Path]) -> dict[str, str]:
    """Line k labels image number k with the devkit's own id, which is not a class index."""
    from scipy.io import loadmat  # slow to import, and no other data set needs it

    if len(files) == 1:
        with tarfile.open(files[0]) as archive:
            members = (archive.extractfile(f"{DEVKIT}/{name}") for name in DEVKIT_FILES)
            truth, meta = (member.read() for member in members if member)
    else:
        truth, meta = (file.read_bytes() for file in files)
    synsets = loadmat(io.BytesIO(meta), squeeze_me=True)["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    return {f"ILSVRC2012_val_{number:08d}": wnids[int(line)] for number, line in enumerate(truth.split(), 1)}
