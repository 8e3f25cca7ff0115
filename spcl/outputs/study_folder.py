"""Put results, tables and figures into a study's folder, and take them out, without ever losing one."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from spcl.outputs import staleness
from spcl.outputs.ownership import OwnFiles
from spcl.outputs.previous import retire
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import files_of
from spcl.outputs.study_file import load_study
from spcl.paths import JOBS, STUDY_FILE


class StudyFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.own = OwnFiles(folder, folder / JOBS / "written")

    def unrecorded(self, item: str, files: Iterable[str]) -> list[str]:
        """A report item's files that spcl wrote without a record of their content, so that an edit would not show.

        spcl 0.2 kept no such record, and a study that was copied without its hidden folder has lost it.
        """
        found = [name for name in files if (self.folder / name).exists() and not self.own.is_recorded(name)]
        if not found or staleness.read_inputs(self.folder, item):
            return found
        return found if item in self.items_without_records() else []

    def items_without_records(self) -> dict[str, list[str]]:
        """The files of every report item, if the study has lost the records of what they show."""
        saved = None if staleness.has_records(self.folder) else load_study(self.folder)
        return {each["name"]: ReportItem(**each).files for each in saved["exhibits"]} if saved else {}

    def require_free(self, report_items: Mapping[str, list[str]], results: Iterable[str] = ()) -> None:
        """Refuse to go on if a user's file has the name of a report item's file, or of a new result."""
        unrecorded = {name for item, files in report_items.items() for name in self.unrecorded(item, files)}
        names = [name for files in report_items.values() for name in files if name not in unrecorded]
        for path in results:
            if not (self.folder / path).exists() and staleness.read_inputs(self.folder, path) is None:
                names += files_of(path)
        self.own.require_free(names)

    def keep_unrecorded(self, report_items: Mapping[str, list[str]]) -> None:
        self.retire([name for item, files in report_items.items() for name in self.unrecorded(item, files)])

    def retire(self, names: list[str]) -> None:
        retire(self.own, names, STUDY_FILE)

    def retire_results(self, results: Iterable[str], is_outdated: Callable[[str, list[str]], bool]) -> list[str]:
        """Move `results` to previous/, with every table and figure that shows an outdated result."""
        results = list(results)
        names = [name for path in results for name in files_of(path)]
        outdated = staleness.outdated_items(self.folder, is_outdated)
        for files in outdated.values():  # a table that a user has edited is theirs, and stays
            names += [name for name in files if self.own.is_ours(name) or not self.own.is_recorded(name)]
        self.retire(names)
        for record in outdated:
            record.unlink(missing_ok=True)
        for path in results:
            staleness.forget_inputs(self.folder, path)
        return names

    def copy_in(self, name: str, source: Path) -> None:
        with self.own.writing(name) as scratch:
            shutil.copyfile(source, scratch)
