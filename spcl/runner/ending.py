"""The last thing that a run prints: its answer, or the cause of its failure."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from spcl.errors import some
from spcl.outputs import staleness
from spcl.outputs.results import read_result
from spcl.runner.job_logs import read_log
from spcl.runner.run import Run

MOST_SHOWN = 4  # of the metrics of a result that is a target, and of different causes or warnings
NO_MESSAGE = "There is no message. It was stopped, ran out of time, or was killed, as for lack of memory."
# Of the jobs that write the study's folder.
OTHER_LOGS = ("write_report.log", "update_study/*.log", "tables/*.log", "figures/*.log")


def print_ending(run: Run, has_failed: bool) -> bool:
    """Returns whether a job gave the cause of the failure."""
    with chdir(run.working_folder):  # Snakemake has left it by now
        for block in filter(None, _blocks(run)):
            print(f"\n{block}", flush=True)
        causes = _causes(run) if has_failed else {}
        state = "is unfinished, and the same command continues it" if run.has_updated_study else "is as it was"
    if causes:
        print(f"\nThe run failed. {run.folder} {state}.", file=sys.stderr)
    for cause, jobs in list(causes.items())[:MOST_SHOWN]:
        print(f"\n{some([name for name, _ in jobs])} failed (log: {jobs[0][1]}):\n{cause}", file=sys.stderr)
    return bool(causes) and NO_MESSAGE not in causes


def _blocks(run: Run) -> Iterator[str]:
    places = run.moves.describe()
    if run.has_updated_study:
        for item in run.work.report_items.values():
            is_wanted, answer = item in run.work.wanted_items, staleness.answer_file(run.folder, item.name)
            if (is_wanted or item is run.work.report) and staleness.is_up_to_date(run.folder, item):
                kind = item.name.partition("/")[0].removesuffix("s")
                places.append(f"The {kind} is at {run.folder.absolute() / item.files[0]}")
                if is_wanted and answer.exists():
                    yield answer.read_text(encoding="utf-8")
        yield "\n".join(_named_results(run))
    yield "\n".join(_warnings(run))
    yield "\n".join(places)


def _named_results(run: Run) -> Iterator[str]:
    shown = {path for item in run.work.wanted_items for path in item.results}
    for path in run.work.wanted_results:
        result = None if path in shown else read_result(run.folder / path)
        if result and result["key"] == run.plan.results[path].key:
            metrics = [f"{name} {value:.1f}" for name, value in result["metrics"].items() if value is not None]
            yield f"{run.folder / path}: {', '.join(metrics[:MOST_SHOWN])}" if metrics else str(run.folder / path)
            yield from (f"Warning: {reason}." for reason in result["details"].get("flags", ()))
            if result["details"].get("collapsed"):
                yield "Warning: its training collapsed."


def _warnings(run: Run) -> Iterator[str]:
    """Of finished work too, so that a repeated command says the same."""
    jobs = defaultdict(list)
    for job in run.graph.jobs.values():
        for text in dict.fromkeys(read_log(run.graph.log(job))["warning"]):
            jobs[text].append(run.graph.title(job))
    for text, (first, *others) in list(jobs.items())[:MOST_SHOWN]:
        yield f"Warning from {first} and {len(others)} more: {text}" if others else f"Warning from {first}: {text}"
    if len(jobs) > MOST_SHOWN:
        yield f"There are {len(jobs) - MOST_SHOWN} more warnings in {run.graph.logs}."


def _causes(run: Run) -> dict[str, list[tuple[str, Path]]]:
    """The names and logs of the jobs that failed, by what they said."""
    graph, causes = run.graph, defaultdict(list)
    jobs = [job for job in run.jobs.values() if run.has_written(graph.log(job)) and not graph.marker(job).exists()]
    unfinished = [(graph.title(job), graph.log(job)) for job in jobs]
    others = [(log.stem, log) for pattern in OTHER_LOGS for log in graph.logs.glob(pattern) if run.has_written(log)]
    for name, log in unfinished + others:
        if errors := read_log(log)["error"]:
            causes[_without_traceback(errors[0])].append((name, log))
    return {NO_MESSAGE: unfinished} if unfinished and not causes else causes


def _without_traceback(error: str) -> str:
    if "Traceback (most recent call last)" not in error:
        return error
    last = error.rpartition("\n  ")[2].partition("\n")[2]
    return f"{last}\nspcl did not expect this. The log has the traceback."
