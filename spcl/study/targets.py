"""From a command line's settings and targets to a plan, and the part of it that is wanted."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spcl.errors import UserError, suggest
from spcl.study.cells import TRAINING, Cell, parse_cell
from spcl.study.exhibits import Exhibit, plan_exhibits
from spcl.study.keys import Keys, lay_over_config
from spcl.study.memory import keep_finished_cells, load_study
from spcl.study.paths import PRESETS, RESULTS
from spcl.study.plan import Plan
from spcl.study.presets import Request


@dataclass
class Wanted:
    plan: Plan
    exhibits: dict[str, Exhibit]  # all that the study has
    wanted_exhibits: list[Exhibit]
    wanted_results: list[str]


def split_target(target: str) -> tuple[str, str]:
    """A path's study, and the rest of it."""
    parts = Path(target).parts
    if len(parts) < 3 or parts[0] != RESULTS.name:
        raise UserError(f"{target} is not a result. Name a file under {RESULTS}/<study>/, from the working folder.")
    return parts[1], "/".join(parts[2:])


def choose_request(given: Keys, targets: Sequence[str]) -> Request:
    """A path alone uses the settings that its study remembers. Any other run starts from the preset."""
    if not targets:
        return Request(lay_over_config(given))
    study, *others = sorted({split_target(target)[0] for target in targets})
    if others:
        raise UserError(f"These targets are of the studies {study} and {others[0]}. Run one study at a time.")
    saved = load_study(RESULTS / study)
    if saved and not given:
        return Request(saved["keys"] | {"study": study})
    keys = lay_over_config(given)
    if keys.get("study", study) != study:
        raise UserError(f"The target is in the study {study}, but the settings say study={keys['study']}.")
    if saved or (PRESETS / f"{study}.yaml").exists():
        keys = {"preset": saved["preset"] if saved else study} | keys
    elif not keys:
        raise UserError(f"There is no study {study!r} yet, so give its settings too, as in --config preset=quick.")
    return Request(keys | {"study": study})


def choose_work(request: Request, targets: Sequence[str], remember: bool) -> Wanted:
    """Without `targets`, all of the study is wanted."""
    paths = [split_target(target)[1] for target in targets]
    named: list[tuple[Cell, str]] = [(found[0], found[1] or TRAINING) for found in map(parse_cell, paths) if found]
    plan = Plan.of_grids(request, remember)
    if saved := load_study(plan.folder):
        keep_finished_cells(plan, saved, named={cell.dataset for cell, _ in named})
    for cell, name in named:
        plan.add_named(cell, name)
    exhibits = plan_exhibits(plan)
    by_file = {file: exhibit for exhibit in exhibits.values() for file in exhibit.files}
    for path in paths:
        if path not in by_file and path not in plan.results:
            raise UserError(
                f"With these settings {plan.folder} has no {path}. {_hint(path, [*by_file, *plan.results])}"
            )
    wanted = [by_file[path] for path in paths or ["report.html"] if path in by_file]
    results = [path for path in paths if path in plan.results] + [path for each in wanted for path in each.results]
    return Wanted(plan, exhibits, wanted, list(dict.fromkeys(results)))


def _hint(path: str, valid: list[str]) -> str:
    if path.startswith(("tables/table", "figures/figure")):
        return "The paper's tables and figures need preset=paper, with their data sets and methods."
    return suggest(path, valid)
