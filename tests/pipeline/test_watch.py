"""The progress that `spcl run` shows."""

from contextlib import closing

import pytest
from studies import SMALL, start_run

from spcl.outputs.curves import Curves
from spcl.runner.in_process import run_jobs_left
from spcl.runner.timing import REPORT_SECONDS
from spcl.runner.watch import Watch
from spcl.training import segment

ONE_SEGMENT = ("methods=simclr", "warmup_epochs=0", "switch_epoch=3", "evaluations=knn")


def test_the_time_left_is_what_training_reports(working_folder, monkeypatch):
    with closing(start_run(*SMALL, "shapes_per_class=4", *ONE_SEGMENT)) as run:
        (training,) = [job for job in run.jobs.values() if job.stage == "pretrain"]
        watch, seen, log = Watch(run, cores=64), [], run.graph.log(training)
        assert watch.look().done == 0

        def slow_epoch(trainer, end):
            trainer.log[-1]["seconds"] = 10_000
            log.parent.mkdir(parents=True, exist_ok=True)
            log.write_text("10:00:00 moco: an epoch is done\n")

        monkeypatch.setattr(segment, "_log_epoch", slow_epoch)
        monkeypatch.setattr(Curves, "add", lambda self, *rows: rows and seen.append(watch.look()))
        run_jobs_left(run, cores=1)
        assert [each.seconds_left for each in seen[:3]] == pytest.approx([20_000, 10_000, 0], abs=500)
        assert seen[0].running == [f"pretrain {training.label}: an epoch is done"]
        last = watch.look()
        assert (last.done, last.seconds_left, last.running) == (len(run.jobs), REPORT_SECONDS, [])
