"""A finished cell, found from its folder wherever that is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.errors import UserError
from spcl.outputs.cells import TRAINING, Cell, parse_cell
from spcl.outputs.results import read_result
from spcl.outputs.study_file import load_study
from spcl.paths import STUDY_FILE, describe_missing
from spcl.store.entries import RECORD, Entry, read_record, replaced_name, require_weights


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
    def view(self) -> dict[str, Any]:
        """How it is shown images. A study from before a setting existed had its default."""
        return {key: self.recipe.get(key, getattr(Settings, key)) for key in (*VIEW_KEYS, "stored_size")}

    def training_images(self, name: str) -> Entry | None:
        """The pack that the cell was trained on or, if it was never trained, that its probe was fitted on."""
        for stage in ("pack_images", "pack_views"):
            for job in self.jobs(name):
                if job["stage"] == stage and job["settings"]["split"] == "train":
                    return Entry(self.entry(f"{stage}/{job['key']}").parents[1], stage, job["key"])
        return None

    def jobs(self, name: str) -> list[dict[str, Any]]:
        """The records of every job behind one of its results."""
        return result["provenance"]["jobs"] if (result := self.result(name)) else []

    def result(self, name: str) -> dict[str, Any] | None:
        return read_result(self.folder / f"{name}.json")

    def entries(self) -> set[str]:
        """Every entry, as `stage/key`, that its weights and its probe were made from."""
        results = list(filter(None, map(self.result, (TRAINING, "linear"))))
        jobs = (job for result in results for job in result["provenance"]["jobs"])
        return {f"{job['stage']}/{job['key']}" for job in jobs} | set(map(replaced_name, results))

    @property
    def _stores(self) -> list[Path]:
        """Its store may have moved along with the working folder, so look beside results/ too."""
        return [Path(self.recipe["store"]), *(folder / "store" for folder in self.folder.parents[6:9:2])]

    def entry(self, name: str) -> Path:
        """The store's folder of a `stage/key`."""
        stores = self._stores
        found = next((store / name for store in stores if (store / name / RECORD).exists()), None)
        if found is None:
            raise UserError(f"{stores[0]} no longer has {name}. Make it again with `spcl run --retrain {self.folder}`.")
        return found

    def weights(self, name: str = TRAINING) -> Path:
        """The store's folder with the weights behind one of the cell's results."""
        result = self.result(name)
        if result is None:
            raise UserError(f"{self.folder} has no {name}.json yet. Make it with `spcl run {self.folder}/{name}.json`.")
        made = result["provenance"]
        replaced = [store / replaced_name(result) for store in self._stores if (store / replaced_name(result)).exists()]
        folder = replaced[0] if replaced else self.entry(made["entry"])
        if read_record(folder)["stamp"] != made["stamp"]:
            raise UserError(
                f"{self.folder} was trained again since its results were written, and those weights are gone."
            )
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
