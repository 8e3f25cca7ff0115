"""From a command line's settings and targets to a plan, and the part of it that is wanted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spcl.config.datasets import OWN_IMAGES
from spcl.config.groups import MACHINE_KEYS
from spcl.config.keys import Keys, lay_over_config, without_unset
from spcl.config.presets import Request
from spcl.datasets.folder import OwnImages
from spcl.errors import UserError, suggest
from spcl.outputs.cells import TRAINING, Cell, parse_cell
from spcl.outputs.report_items import ReportItem
from spcl.outputs.study_file import Saved, load_study
from spcl.paths import JOBS, PRESETS, RESULTS
from spcl.plan.dataset_names import places_of
from spcl.plan.report_items import plan_items
from spcl.plan.study import Study
from spcl.runner.study_state import keep_finished_cells

NO_RECIPE = (*MACHINE_KEYS, "study", "store")


@dataclass
class Selection:
    plan: Study
    report_items: dict[str, ReportItem]  # all that the study has
    wanted_items: list[ReportItem]
    wanted_results: list[str]

    @property
    def report(self) -> ReportItem:
        return self.report_items["report"]

    def parts_of(self, report_items: Iterable[ReportItem]) -> list[ReportItem]:
        """Every item that writing `report_items` also writes: the page writes all tables and figures."""
        report_items = list(report_items)
        return list(self.report_items.values()) if any(each.name == "report" for each in report_items) else report_items


def split_target(target: str) -> tuple[str, str]:
    """A path's study, and the rest of it."""
    parts = Path(target).parts
    if len(parts) < 3 or parts[0] != RESULTS.name:
        raise UserError(f"{target} is not a result. Name a file under {RESULTS}/<study>/, from the working folder.")
    return parts[1], "/".join(parts[2:])


def choose_request(given: Keys, targets: Sequence[str]) -> Request:
    """A target, or a study's name alone, starts from that study's saved settings. All else starts from a preset."""
    keys = lay_over_config(given)
    has_recipe = any(key not in NO_RECIPE for key in keys)
    if not targets:
        saved = load_study(RESULTS / Request(keys).study) if "study" in keys and not has_recipe else None
        return _continued(saved, keys | given) if saved else Request(keys)
    study, *others = sorted({split_target(target)[0] for target in targets})
    if others:
        raise UserError(f"These targets are of the studies {study} and {others[0]}. Run one study at a time.")
    saved = load_study(RESULTS / study)
    if (named := (given if saved else keys).get("study", study)) != study:
        raise UserError(f"The target is in the study {study}, but the settings say study={named}.")
    if saved:
        return _continued(saved, {key: keys[key] for key in NO_RECIPE if key in keys} | given | {"study": study})
    if (PRESETS / f"{study}.yaml").exists():
        keys = {"preset": study} | keys
    elif not has_recipe:
        raise UserError(f"There is no study {study!r} yet, so give its settings too, as in --config preset=quick.")
    return Request(keys | {"study": study})


def _continued(saved: Saved, given: Keys) -> Request:
    """The study's keys, overridden by `given`. Machine keys are not saved, so that they cannot slow a later run."""
    before = dict(saved["keys"])
    if "images" in given:  # another folder does not take this one's masks
        before = {key: value for key, value in before.items() if key not in OwnImages.location_keys}
        before |= {"preset": saved["preset"]} | _location_of(given["images"], saved)
    recipe = {key: value for key, value in given.items() if key not in MACHINE_KEYS}
    return Request(without_unset(before | given), without_unset(before | recipe))


def _location_of(images: Any, saved: Saved) -> Keys:
    """The keys that the study has for this folder, or for its latest if that has been moved."""
    folders = [dataset for dataset in saved["datasets"].values() if dataset["source"]["kind"] == OWN_IMAGES]
    here = [each for each in folders if Path(str(images)).expanduser().resolve() in places_of(each)]
    latest = [each for each in folders if each["location"]["images"] == saved["keys"].get("images")]
    moved = [each for each in latest if not any(place.exists() for place in places_of(each))]
    return next((each["location"] for each in here + moved), {})


def choose_work(request: Request, targets: Sequence[str], remember: bool) -> Selection:
    """Without `targets`, all of the study is wanted."""
    paths = [split_target(target)[1] for target in targets]
    paths = ["report.html" if path.startswith(f"{JOBS}/") else path for path in paths]  # a marker may be any job's
    named: list[tuple[Cell, str]] = [(found[0], found[1] or TRAINING) for found in map(parse_cell, paths) if found]
    plan = Study.of_grids(request, remember)
    if saved := load_study(plan.folder):
        keep_finished_cells(plan, saved, named={cell.dataset for cell, _ in named})
    for cell, name in named:
        plan.add_named(cell, name)
    report_items = plan_items(plan)
    by_file = {file: item for item in report_items.values() for file in item.files}
    for path in paths:
        if path not in by_file and path not in plan.results:
            raise UserError(
                f"With these settings {plan.folder} has no {path}. {_hint(path, [*by_file, *plan.results])}"
            )
    wanted = [by_file[path] for path in paths or ["report.html"] if path in by_file]
    results = [path for path in paths if path in plan.results] + [path for each in wanted for path in each.results]
    return Selection(plan, report_items, wanted, list(dict.fromkeys(results)))


def _hint(path: str, valid: list[str]) -> str:
    if path.startswith(("tables/table", "figures/figure")):
        return "The paper's tables and figures need preset=paper, with their data sets and methods."
    return suggest(path, valid)
