"""Put results, tables and figures into a study's folder, and take them out, without ever losing one."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from spcl.files import write_json
from spcl.study import receipts
from spcl.study.exhibits import Exhibit
from spcl.study.ownership import OwnFiles
from spcl.study.paths import JOBS, STUDY_FILE
from spcl.study.previous import prune_folders, retire
from spcl.study.registry import register
from spcl.study.saved import load_study

RESULT_SUFFIXES = ("json", "csv", "npz")


def files_of(result: str) -> list[str]:
    """All that a result may have. Its JSON, which says that it is there, is removed first and written last."""
    return [result.removesuffix("json") + suffix for suffix in RESULT_SUFFIXES]


class StudyFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own = OwnFiles(folder, folder / JOBS / "written")

    def unvouched(self, exhibit: str, files: Iterable[str]) -> list[str]:
        """An exhibit's files that spcl wrote without a record of their content, so that an edit would not show.

        They are those of spcl 0.2, and those of a study that was copied without its hidden folder.
        """
        found = [name for name in files if (self.folder / name).exists() and not self.own.is_recorded(name)]
        if not found or receipts.read_receipt(self.folder, exhibit):
            return found
        return found if exhibit in self.exhibits_without_receipts() else []

    def exhibits_without_receipts(self) -> dict[str, list[str]]:
        """The files of each saved exhibit, if the study has lost its receipts and nothing says what they show."""
        saved = None if receipts.has_any(self.folder) else load_study(self.folder)
        return {each["name"]: Exhibit(**each).files for each in saved["exhibits"]} if saved else {}

    def require_free(self, exhibits: Mapping[str, list[str]], results: Iterable[str] = ()) -> None:
        """Refuse a user's file in the place of one of `exhibits`' files, or of a result that was never there."""
        unvouched = {name for exhibit, files in exhibits.items() for name in self.unvouched(exhibit, files)}
        names = [name for files in exhibits.values() for name in files if name not in unvouched]
        for path in results:
            if not (self.folder / path).exists() and receipts.read_receipt(self.folder, path) is None:
                names += files_of(path)
        self.own.require_free(names)

    def keep_unvouched(self, exhibits: Mapping[str, list[str]]) -> None:
        self.retire([name for exhibit, files in exhibits.items() for name in self.unvouched(exhibit, files)])

    def retire(self, names: list[str]) -> None:
        retire(self.own, names, STUDY_FILE)

    def retire_results(self, results: Iterable[str], is_outdated: Callable[[str, list[str]], bool]) -> list[str]:
        """Move `results` to previous/, with each exhibit that shows one for whose path and identity `is_outdated`."""
        results = list(results)
        names = [name for path in results for name in files_of(path)]
        outdated = receipts.outdated_exhibits(self.folder, is_outdated)
        for files in outdated.values():  # a table that a user has edited is theirs, and stays
            names += [name for name in files if self.own.is_ours(name) or not self.own.is_recorded(name)]
        self.retire(names)
        for receipt in outdated:
            receipt.unlink(missing_ok=True)
        for path in results:
            receipts.remove_receipt(self.folder, path)
        return names

    def copy_in(self, name: str, source: Path) -> None:
        with self.own.writing(name) as scratch:
            shutil.copyfile(source, scratch)


def update_study(order: Mapping[str, Any]) -> None:
    """Make a run's settings the study's: what they do not bear out leaves first, and what they do comes back."""
    folder, planned, leaving = Path(order["folder"]), order["planned"], set(order["leaving"])
    study = StudyFiles(folder)
    study.keep_unvouched(order["exhibits"] | study.exhibits_without_receipts())
    moved = study.retire_results(sorted(leaving), lambda path, shown: path in leaving or planned.get(path) != shown[0])
    prune_folders(folder, moved)
    write_json(folder / STUDY_FILE, order["study"])
    register(Path(order["store"]), folder)
    for path, snapshot in order["returning"].items():
        if not (folder / path).exists():
            study.retire(files_of(path))
        for name in reversed(files_of(path)):
            if (folder / snapshot / name).exists() and not (folder / name).exists():
                study.copy_in(name, folder / snapshot / name)
        receipts.write_receipt(folder, path, planned[path])
