"""Label ImageNet's validation images."""

import csv
import io
import tarfile
from collections.abc import Sequence
from pathlib import Path

from spcl.errors import UserError
from spcl.study.imagenet import DEVKIT, DEVKIT_FILES, find_layout, list_classes, list_flat
from spcl.study.layouts import Entry, Listing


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
    images = {Path(entry.path).stem: entry for entry in list_flat(root, layout.val)}
    wanted = {name: wnid for name, wnid in wnids.items() if wnid in classes}
    if odd := sorted((images.keys() - wnids.keys()) | (wanted.keys() - images.keys())):
        raise UserError(
            f"{root / layout.val} and {files[0]} disagree: {len(odd)} images, such as {odd[0]}, are in only "
            "one of them. Unpack the validation images again."
        )
    val = [Entry(f"val/{wnid}/{images[name].path}", wnid, *images[name][2:]) for name, wnid in wanted.items()]
    return Listing(train, val, list(classes))


def _kaggle_labels(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["ImageId"]: row["PredictionString"].split()[0] for row in csv.DictReader(file)}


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
