"""A finished cell, found from its folder wherever that is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spcl.errors import UserError
from spcl.study.cells import TRAINING, Cell, parse_cell
from spcl.study.flattery import trained_on_our_composites
from spcl.study.folders import describe_missing
from spcl.study.paths import STUDY_FILE
from spcl.study.saved import load_study
from spcl.study.state import read_result
from spcl.study.store import RECORD, read_record, require_weights


@dataclass(frozen=True)
class TrainedCell:
    cell: Cell
    folder: Path
    study: dict[str, Any]  # as saved

    @property
    def dataset(self) -> dict[str, Any]:
        return self.study["datasets"][self.cell.dataset]

    @property
    def recipe(self) -> dict[str, Any]:
        return self.dataset["recipe"] | self.dataset.get("methods", {}).get(self.cell.method, {}).get("values", {})

    @property
    def saw_composites(self) -> bool:
        return any(map(trained_on_our_composites, filter(None, [self.result(TRAINING)])))

    def result(self, name: str) -> dict[str, Any] | None:
        return read_result(self.folder / f"{name}.json")

    def entries(self) -> set[str]:
        """All, as `stage/key`, that its weights and its probe were made from."""
        results = filter(None, map(self.result, (TRAINING, "linear")))
        return {f"{job['stage']}/{job['key']}" for result in results for job in result["provenance"]["jobs"]}

    def entry(self, name: str) -> Path:
        """The store's folder of a `stage/key`. A store in the working folder is found after both have moved."""
        stores = [Path(self.recipe["store"]), *(folder / "store" for folder in self.folder.parents[6:9:2])]
        found = next((store / name for store in stores if (store / name / RECORD).exists()), None)
        if found is None:
            raise UserError(f"{stores[0]} no longer has {name}. Make it again with `spcl run --retrain {self.folder}`.")
        return found

    def weights(self, name: str = TRAINING) -> Path:
        """The store's folder with the weights behind one of the cell's results."""
        result = self.result(name)
        if result is None:
            raise UserError(f"{self.folder} has no {name}.json yet. Make it with `spcl run {self.folder}/{name}.json`.")
        folder = self.entry(result["provenance"]["entry"])
        if read_record(folder)["stamp"] != result["provenance"]["stamp"]:
            raise UserError(f"{self.folder} was trained again since its results were written. Run its study again.")
        require_weights(folder)
        return folder


def find_cell(path: Path | str) -> TrainedCell:
    folder = Path(path).expanduser().resolve()
    if not folder.exists():
        raise UserError(describe_missing(folder, str(path)))
    found = parse_cell("/".join(folder.parts[-5:]))
    if found is None or len(folder.parents) < 7 or (study := load_study(folder.parents[4])) is None:
        raise UserError(
            f"{path} is not a cell's folder within a study that has its {STUDY_FILE}. "
            "A cell looks like results/demo/cells/shapes/spcl/e6/seed0."
        )
    return TrainedCell(found[0], folder, study)
