"""A study's own files. Its results come and go one at a time, each with the tables and figures that show it."""

from collections.abc import Callable, Iterable, Sequence

from spcl.outputs import staleness
from spcl.outputs.ownership import OwnFiles
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import files_of
from spcl.outputs.study_file import load_study
from spcl.paths import JOBS, STUDY_FILE


class StudyFiles(OwnFiles):
    settings_file, hidden_folder = STUDY_FILE, JOBS

    def listed(self) -> list[str]:
        if not staleness.has_records(self.folder) and (saved := load_study(self.folder)):
            return [name for item in saved["exhibits"] for name in ReportItem(**item).files]
        return [name for record in staleness.item_records(self.folder).values() for name in record["files"]]

    def files_of_new(self, results: Iterable[str]) -> list[str]:
        """The names that those of `results` would take which the study has never had."""
        absent = [path for path in results if not (self.folder / path).exists()]
        return [name for path in absent if staleness.read_inputs(self.folder, path) is None for name in files_of(path)]

    def retire_results(self, results: Sequence[str], is_outdated: Callable[[str, list[str]], bool]) -> list[str]:
        """Move `results` to previous/, with every table and figure that shows a result that `is_outdated`.

        That goes by a result's path and identity. A table that a user has edited is theirs, and stays.
        """
        outdated = {
            file: record["files"]
            for file, record in staleness.item_records(self.folder).items()
            if any(is_outdated(path, identity) for path, identity in record["results"].items())
        }
        names = [name for path in results for name in files_of(path)]
        names += [name for files in outdated.values() for name in files if self.is_ours(name)]
        self.retire(names)
        for file in outdated:
            file.unlink(missing_ok=True)
        for path in results:
            staleness.forget_inputs(self.folder, path)
        return names
