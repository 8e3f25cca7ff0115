"""Count and fingerprint a data set on disk: when a study is planned, and again when it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spcl.errors import UserError
from spcl.study.folders import digest_files, list_images
from spcl.study.jobs import digest
from spcl.study.layouts import Entry, list_folder, match_masks

IMAGENETTE_CLASSES = [
    *("n01440764", "n02102040", "n02979186", "n03000684", "n03028079"),
    *("n03394916", "n03417042", "n03425413", "n03445777", "n03888257"),
]
IMAGENETTE_COUNTS = (9469, 3925)
IMAGENETTE_LEAST_BYTES = 10**9  # which the editions at 160 and 320 pixels fall far short of

STL10_CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
STL10_IMAGE_BYTES = 3 * 96 * 96
STL10_MD5 = {
    "train_X.bin": "918c2871b30a85fa023e0c44e0bee87f",
    "train_y.bin": "5a34089d4802c674881badbb80307741",
    "unlabeled_X.bin": "5242ba1fed5e4be9e1e742405eb56ca4",
    "test_X.bin": "7f263ba9f9e0b06b93213547f721ac82",
    "test_y.bin": "36f9794fa4beb8a2c72628de14fa638e",
}


@dataclass(frozen=True)
class Survey:
    """A data set as it lies, before any split of ours."""

    train: int  # labelled images
    val: int
    unlabelled: int = 0
    fingerprints: dict[str, str] = field(default_factory=dict)  # of "train", "val", "masks" and "val_masks"
    complete: bool = False  # it is a whole public data set
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # behind each fingerprint of a folder


def survey_folder(
    root: Path,
    masks: Path | None,
    split_folders: Sequence[str],
    with_val: bool,
    cache: Path | None = None,
    remember: bool = False,
) -> Survey:
    listing = list_folder(root, split_folders)
    val = listing.val if with_val else []
    files = {"train": [entry.file for entry in listing.train], "val": [entry.file for entry in val]}

    def fingerprint(entries: Sequence[Entry]) -> str:
        digests = digest_files(root, [entry.file for entry in entries], cache, remember)
        return digest([listing.classes, [(e.path, e.class_name, digests[e.file]) for e in entries]])

    fingerprints = {"train": fingerprint(listing.train)}
    if val:
        fingerprints["val"] = fingerprint(val)
    if masks:
        all_masks = list_images(masks)
        for part, entries in (("masks", listing.train), ("val_masks", val)):
            matches = match_masks([entry.path for entry in entries], all_masks)
            files[part] = [mask for found in matches.values() for mask in found]
            fingerprints[part] = digest([matches, digest_files(masks, files[part], cache, remember)])
    labelled = len(listing.train) if listing.classes else 0
    complete = (
        listing.classes == IMAGENETTE_CLASSES
        and (labelled, len(listing.val)) == IMAGENETTE_COUNTS
        and _total_bytes(root, listing.train + listing.val) >= IMAGENETTE_LEAST_BYTES
    )
    unlabelled = len(listing.train) - labelled
    return Survey(labelled, len(listing.val), unlabelled, fingerprints, complete, listing.notes, listing.classes, files)


def _total_bytes(root: Path, entries: Sequence[Entry]) -> int:
    files = (root / entry.file for entry in entries)
    return sum(file.stat().st_size for file in files if file.exists())


def find_stl10(folder: Path) -> Path:
    root = folder / "stl10_binary" if (folder / "stl10_binary").is_dir() else folder
    if missing := [name for name in (*STL10_MD5, "class_names.txt") if not (root / name).is_file()]:
        raise UserError(
            f"{root} lacks {', '.join(missing)}. Give stl10= the archive stl10_binary.tar.gz or the folder "
            "that it unpacks to, or leave it out to download."
        )
    return root


def count_stl10(root: Path, part: str) -> int:
    file = root / f"{part}_X.bin"
    count, left_over = divmod(file.stat().st_size, STL10_IMAGE_BYTES)
    if left_over or (part != "unlabeled" and (root / f"{part}_y.bin").stat().st_size != count):
        raise UserError(f"{file} or its labels are cut short. Unpack stl10_binary.tar.gz again.")
    return count


def survey_stl10(folder: Path, with_val: bool, cache: Path | None = None, remember: bool = False) -> Survey:
    root = find_stl10(folder)
    train, val, unlabelled = (count_stl10(root, part) for part in ("train", "test", "unlabeled"))
    parts = {"train": ["train_X.bin", "train_y.bin", "unlabeled_X.bin", "class_names.txt"]}
    if with_val:
        parts["val"] = ["test_X.bin", "test_y.bin", "class_names.txt"]
    digests = {split: digest_files(root, names, cache, remember, "md5") for split, names in parts.items()}
    found = {name: value for files in digests.values() for name, value in files.items()}
    complete = all(found.get(name) == value for name, value in STL10_MD5.items())
    fingerprints = {split: digest(files) for split, files in digests.items()}
    return Survey(train, val, unlabelled, fingerprints, complete, classes=STL10_CLASSES)
