"""What will run, and how far along it is: live in a terminal, and as a few plain lines in a file."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from spcl.outputs.cells import parse_cell
from spcl.runner.timing import in_words
from spcl.runner.watch import Progress, Watch

SECONDS_BETWEEN_LOOKS = 1
PLAIN_LINES, MOST_SECONDS_SILENT = 10, 600
MOST_JOBS_SHOWN = 8


@contextmanager
def showing_progress(watch: Watch, is_live: bool) -> Iterator[None]:
    print(*(f"Note: {note}" for note in watch.run.notes), describe_work(watch), sep="\n", flush=True)
    stop = threading.Event()
    thread = threading.Thread(target=_show_live if is_live else _show_plain, args=(watch, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def describe_work(watch: Watch) -> str:
    run = watch.run
    if not run.jobs:
        return f"{run.folder}: nothing is left to train or score."
    cells = {found[0] for found in map(parse_cell, run.results) if found}
    methods = ", ".join(dict.fromkeys(cell.method for cell in run.plan.cells if cell in cells))
    kinds = Counter(_kind(run.jobs[key].stage) for key in watch.expected)
    work = ", ".join(f"{kinds[kind]:,} {kind}" for kind in ("to prepare data", "to train", "to score") if kinds[kind])
    where = f"on {watch.cores} core(s)" if watch.cores else "and any wait in the cluster's queue"
    which = f" ({methods})" if cells else ""
    return (
        f"{run.folder}: {len(cells):,} of {len(run.plan.cells):,} cells have work left{which}.\n"
        f"{len(watch.expected):,} jobs ({work}) will take about {in_words(watch.look().seconds_left)} {where}."
    )


def _kind(stage: str) -> str:
    if stage.startswith("evaluate_") or stage == "extract_features":
        return "to score"
    return "to train" if stage in ("pretrain", "blend_weights") else "to prepare data"


def _summary(progress: Progress) -> str:
    if progress.done == progress.total:
        return "Writing the report"
    return f"{progress.done:,} of {progress.total:,} jobs done, about {in_words(progress.seconds_left)} left"


def _show_live(watch: Watch, stop: threading.Event) -> None:
    with Live(
        console=Console(), transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
    ) as live:
        while not stop.wait(SECONDS_BETWEEN_LOOKS):
            progress, bar = watch.look(), Table.grid(padding=(0, 2))
            bar.add_row(ProgressBar(1, progress.share, width=30), _summary(progress))
            lines = (Text(f"  {line}", "dim", no_wrap=True) for line in progress.running[:MOST_JOBS_SHOWN])
            live.update(Group(bar, *lines), refresh=True)


def _show_plain(watch: Watch, stop: threading.Event) -> None:
    shown, shown_at, last_line = 0, 0.0, ""
    while not stop.wait(SECONDS_BETWEEN_LOOKS):
        progress = watch.look()
        step, line = int(PLAIN_LINES * progress.share), _summary(progress)
        is_news = step > shown and line != last_line
        if progress.done < progress.total and (is_news or progress.elapsed - shown_at > MOST_SECONDS_SILENT):
            shown, shown_at, last_line = max(step, shown), progress.elapsed, line
            print(f"  {line}", flush=True)
