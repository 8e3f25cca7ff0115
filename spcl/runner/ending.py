"""The last thing that a run prints: its answer, or the cause of its failure."""

import sys
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

from spcl.errors import some
from spcl.outputs import staleness
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import read_result
from spcl.runner.job_logs import read_log
from spcl.runner.watch import Watch

MOST_SHOWN = 4  # of the metrics of a result that is a target, and of different causes or warnings
NO_MESSAGE = "There is no message. It was stopped, ran out of time, or was killed, as for lack of memory."


@dataclass(frozen=True)
class Ending:
    watch: Watch

    def tell(self, has_failed: bool) -> bool:
        """Returns whether a job gave the cause of the failure."""
        run = self.watch.run
        with chdir(self.watch.working_folder):
            is_updated = run.has_updated_study
            shown = {item.name: item for item in (*run.work.wanted_items, run.work.report)}.values()
            items = [item for item in shown if is_updated and staleness.is_up_to_date(run.folder, item)]
            files = [staleness.answer_file(run.folder, item.name) for item in items if item in run.work.wanted_items]
            answers = [file.read_text(encoding="utf-8") for file in files if file.exists()]
            blocks = [*answers, "\n".join(self._named_results() if is_updated else ()), "\n".join(self._warnings())]
            places = [f"The {_noun(item)} is at {self.watch.folder / item.files[0]}" for item in items]
            for block in filter(None, [*blocks, "\n".join([*run.moves.describe(), *places])]):
                print(f"\n{block}", flush=True)
        if not has_failed or not (causes := self._causes()):
            return False
        state = "is unfinished, and the same command continues it" if is_updated else "is as it was"
        print(f"\nThe run failed. {run.folder} {state}.", file=sys.stderr)
        for cause, jobs in list(causes.items())[:MOST_SHOWN]:
            print(f"\n{some([name for name, _ in jobs])} failed (log: {jobs[0][1]}):\n{cause}", file=sys.stderr)
        return NO_MESSAGE not in causes

    def _named_results(self) -> Iterator[str]:
        work = self.watch.run.work
        shown = {path for item in work.wanted_items for path in item.results}
        for path in (path for path in work.wanted_results if path not in shown):
            result = read_result(self.watch.folder / path)
            if result and result["key"] == work.plan.results[path].key:
                metrics = [f"{name} {value:.1f}" for name, value in result["metrics"].items() if value is not None]
                yield ": ".join(filter(None, [str(work.plan.folder / path), ", ".join(metrics[:MOST_SHOWN])]))
                yield from (f"Warning: {reason}." for reason in result["details"].get("flags", ()))
                yield from ["Warning: its training collapsed."] * bool(result["details"].get("collapsed"))

    def _warnings(self) -> Iterator[str]:
        jobs: dict[str, list[str]] = {}
        for name, log in self.watch.logs.items():
            for text in dict.fromkeys(message.text for message in read_log(log) if message.kind == "warning"):
                jobs.setdefault(text, []).append(name)
        for text, names in list(jobs.items())[:MOST_SHOWN]:
            yield f"Warning from {names[0]}{f' and {len(names) - 1} more' * bool(names[1:])}: {text}"
        if len(jobs) > MOST_SHOWN:
            yield f"There are {len(jobs) - MOST_SHOWN} more warnings in {self.watch.folder / 'logs'}."

    def _causes(self) -> dict[str, list[tuple[str, Path]]]:
        """The names and logs of the jobs that failed, by what they said."""
        causes: dict[str, list[tuple[str, Path]]] = {}
        silent = []
        for name, log, is_unfinished in self.watch.logs_of_this_run():
            if errors := [message.text for message in read_log(log) if message.kind == "error"]:
                causes.setdefault(_without_traceback(errors[0]), []).append((name, log))
            elif is_unfinished:
                silent.append((name, log))
        return causes or ({NO_MESSAGE: silent} if silent else {})


def _noun(item: ReportItem) -> str:
    return item.name.partition("/")[0].removesuffix("s")


def _without_traceback(error: str) -> str:
    if "Traceback (most recent call last)" not in error:
        return error
    last = error.rpartition("\n  ")[2].partition("\n")[2]
    return f"{last}\nspcl did not expect this. The log has the traceback."
