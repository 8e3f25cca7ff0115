"""Read the folder that `spcl evaluate` writes. Each model takes the place of a study's method."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spcl.config.groups import CHECKPOINT_KEYS
from spcl.config.settings import ALL
from spcl.files import printable, read_versioned
from spcl.outputs.cells import Cell, data_result
from spcl.outputs.report_items import Row
from spcl.paths import COMPARISON_FILE
from spcl.plan.report_items import Contents, items_of_scores
from spcl.report.results import Results, Source, results_behind, typed_keys

FORMAT = 1
NO_IMAGES = "ood"  # the data set's name when there is no images=


class ComparisonResults(Results):
    row_columns = ("Model",)

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.saved = saved = printable(read_versioned(folder / COMPARISON_FILE, FORMAT))
        dataset = saved["source"]["name"] if saved["source"] else NO_IMAGES
        self.datasets = {dataset: {"source": saved["source"], "recipe": saved["recipe"]}} if saved["source"] else {}
        self.models: dict[str, dict[str, Any]] = {model["folder"]: model for model in saved["models"]}
        self.cells = {Cell(dataset, place, 0, 0): model["results"] for place, model in self.models.items()}
        self._files = {
            cell.result(name): f"{cell.method}/{name}.json" for cell, names in self.cells.items() for name in names
        }
        contents = Contents(self.cells, {data_result(dataset, name) for name in saved["samples"]})
        self.report_items = {item.name: item for item in items_of_scores(contents) if item.results}

    def file(self, path: str) -> Path:
        return self.folder / self._files.get(path, path)

    def heading(self, row: Row) -> list[str | int]:
        return [self.models[row[1]]["name"]]

    def label(self, row: Row) -> str:
        return self.models[row[1]]["name"]

    def name(self, row: Row) -> str:
        if self.saved.get("finetuned"):
            return "the fine-tuned model" if self.initial_of(row) else "the initial model"
        return self.label(row)

    def tag(self, row: Row) -> str:
        return row[1].removeprefix("models/")

    def command(self, sources: Iterable[Source] | None) -> str:
        """With None, that of the whole report. A part goes to a new folder, since its report would lack the rest."""
        keys, out, models = dict(self.saved["keys"]), self.saved.get("out", ""), list(self.models.values())
        verb, models = ("finetune", models[:1]) if self.saved.get("finetuned") else ("evaluate", models)
        if verb == "evaluate" and sources is not None:
            sources = list(sources)
            if not all(self.planned(*each) for each in sources):
                return ""
            models, out = [self.models[row[1]] for row in dict(sources)], f"{out}-again"
            names = (each for _, name in sources for each in results_behind(name))
            keys["evaluations"] = list(dict.fromkeys(names))
            if not any(model.get("is_checkpoint") for model in models):
                keys = {key: value for key, value in keys.items() if key not in CHECKPOINT_KEYS}
        if verb == "evaluate" and self.datasets:  # its default depends on the other keys
            keys["sample"] = self.saved["recipe"].get("sample", ALL)
        typed = [model.get("typed", "") for model in models]
        return shlex.join(["spcl", verb, *typed, *typed_keys(keys), "--out", out]) if typed and all(typed) else ""

    def describe_networks(self, dataset: str) -> str:
        sizes = " or ".join(map(str, sorted({model["view"]["image_size"] for model in self.models.values()})))
        return f"at {sizes} px"

    def initial_of(self, row: Row) -> Row | None:
        first = next(iter(self.cells))[:3]
        return first if self.saved.get("finetuned") and row != first else None

    def identify(self, cell: Cell) -> dict[str, Any]:
        model = self.models[cell.method]
        trained = model["cell"] or {"epochs": "", "seed": ""}
        return {"dataset": cell.dataset, "method": model["name"], "epochs": trained["epochs"], "seed": trained["seed"]}
