"""`spcl status`: where each cell of a study stands."""

from collections import Counter
from collections.abc import Iterator, Sequence

from spcl.outputs.cells import TRAINING, Cell
from spcl.plan.study import Study
from spcl.runner.study_state import saved_plan
from spcl.runner.work_left import State


def status(studies: Sequence[str]) -> None:
    for name in studies:
        cells = list(statuses(saved_plan(name)))
        width = max(len(cell.folder) for cell, _, _ in cells)
        for cell, state, why in cells:
            print(f"{state:8} results/{name}/{cell.folder:{width}}  {why}".rstrip())
        counts = Counter(state for _, state, _ in cells)
        print(f"{name}: {', '.join(f'{count} {state}' for state, count in counts.items())}")


def statuses(plan: Study) -> Iterator[tuple[Cell, str, str]]:
    """Each cell as done, running, failed or waiting, with the job or log that says why."""
    state = State(plan)
    for cell, names in sorted(plan.cells.items()):
        jobs, results = state.work_left(map(cell.result, names))
        entries = {job: state.entry(job) for job in jobs.values()}
        running = [job for job, entry in entries.items() if entry.is_running()]
        failed = [entry.failure for entry in entries.values() if entry.failure.exists()]
        found = [result for name in names if (result := state.result(cell.result(name)))]
        # A run that names a table brings in the cell's scores, but not the log of its training.
        if found and not jobs and results <= {cell.result(TRAINING)}:
            yield cell, "done", "collapsed" if any(each["details"].get("collapsed") for each in found) else ""
        elif running:
            yield cell, "running", f"{running[0].stage} {running[0].label}"
        elif failed:
            yield cell, "failed", failed[0].read_text(encoding="utf-8")
        else:
            yield cell, "waiting", ""
