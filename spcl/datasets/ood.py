"""The 17 sets of the model-vs-human benchmark (Geirhos et al. 2021), and finding them in a folder."""

from pathlib import Path
from typing import NamedTuple

from spcl.digests import digest, digest_files
from spcl.errors import UserError
from spcl.images.listing import list_images
from spcl.paths import require_folder


class OodSet(NamedTuple):
    group: str  # as the shape-augmentation paper divides them
    images: int
    conditions: tuple[str, ...] = ()  # that its accuracy is over, as file names spell them. Empty: all


SETS = {
    "colour": OodSet("noise", 1280, ("bw",)),
    "contrast": OodSet("noise", 1280, ("c50", "c30", "c15", "c10", "c05")),
    "high-pass": OodSet("noise", 1280, ("3", "1.5", "1", "0.7")),
    "low-pass": OodSet("noise", 1280, ("1", "3", "5", "7", "10")),
    "phase-scrambling": OodSet("noise", 1120, ("30", "60", "90", "120")),
    "power-equalisation": OodSet("noise", 1120, ("pow",)),
    "false-colour": OodSet("noise", 1120, ("false",)),
    "rotation": OodSet("noise", 1280, ("90", "180", "270")),
    "eidolonI": OodSet("noise", 1280, tuple(f"{reach}-10-10" for reach in (2, 4, 8, 16, 32))),
    "eidolonII": OodSet("noise", 1280, tuple(f"{reach}-3-10" for reach in (2, 4, 8, 16))),
    "eidolonIII": OodSet("noise", 1280, tuple(f"{reach}-0-10" for reach in (2, 4, 8))),
    "uniform-noise": OodSet("noise", 1280, ("0.03", "0.05", "0.10", "0.20", "0.35")),
    "sketch": OodSet("style", 800),
    "stylized": OodSet("style", 800),
    "edge": OodSet("style", 160),
    "silhouette": OodSet("style", 160),
    "cue-conflict": OodSet("style", 1280),
}
SIDE = 224
GROUPS = ("noise", "style")
ANSWER_FOLDERS = ("answers", "raw-data")


def list_sets(folder: Path) -> dict[str, list[str]]:
    """The images of each set that `folder` has, by their paths within it."""
    require_folder(folder, "ood")
    found = {name: list_images(folder / name) for name in SETS if (folder / name).is_dir()}
    if not any(found.values()):
        hint = f"Give the folder above it, {folder.parent}" if folder.name in SETS else "Unpack them there"
        raise UserError(f"ood={folder} has none of the benchmark's sets, such as edge/ or cue-conflict/. {hint}.")
    return {name: [f"{name}/{path}" for path in paths] for name, paths in found.items() if paths}


def find_answers(ood: Path | None, given: Path | None) -> Path | None:
    if given and not list_answers(given):
        raise UserError(f"ood_answers={given} has no file like edge/edge_subject-01_session_1.csv.")
    return given or next((ood / name for name in ANSWER_FOLDERS if ood and list_answers(ood / name)), None)


def list_answers(folder: Path) -> list[str]:
    """The files of people's answers. The benchmark keeps models' answers beside them, under other names."""
    return sorted(f"{name}/{file.name}" for name in SETS for file in (folder / name).glob("[!.]*_subject-*.csv"))


def fingerprint_sets(folder: Path, cache: Path | None = None, remember: bool = False) -> str:
    files = [path for paths in list_sets(folder).values() for path in paths]
    return digest(digest_files(folder, files, cache, remember))


def fingerprint_answers(folder: Path) -> str:
    return digest(digest_files(folder, list_answers(folder)))
