"""Run a study in this process, one job after another, without Snakemake."""

from collections.abc import Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path

from spcl import hardware
from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.runner.ending import print_ending
from spcl.runner.graph import REPORT
from spcl.runner.publish import finish_job, update_study
from spcl.runner.run import Run
from spcl.runner.targets import choose_request
from spcl.store.execute import run_specs


def run_study(keys: Keys, targets: Sequence[str]) -> Path:
    """Returns the study's folder."""
    request = choose_request(keys, targets)
    if request.settings.processes > 1:
        raise UserError(f"gpus={request.settings.gpus} needs a process for each GPU. Set gpus=1, or use `spcl run`.")
    with closing(Run(request, targets)) as run:
        for note in run.notes:
            print(f"Note: {note}", flush=True)
        try:
            run_jobs_left(run, hardware.cores())
        except Exception:
            write_reports(run, has_failed=True)
            raise
        else:
            write_reports(run, has_failed=False)
        finally:
            print_ending(run, has_failed=False)  # a failure's cause is the exception
    return run.folder


def run_jobs_left(run: Run, cores: int) -> None:
    if run.checks:
        run_specs(map(run.spec, run.checks), cores, finish_job)
        update_study(run.update)
    run_specs((run.spec(job) for job in run.jobs.values() if job not in run.checks), cores, finish_job)


def write_reports(run: Run, has_failed: bool) -> None:
    script = import_module(f"spcl.scripts.{REPORT}")  # it imports all of the report's libraries
    for item in () if has_failed else run.report_items:
        script.run(run.report_spec(item))
    if run.owes_report(has_failed):
        script.run(run.report_spec(run.work.report))
