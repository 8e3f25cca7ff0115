"""What the Snakefile's rules ask of a run."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_args

from spcl.errors import UserError, describe_failure
from spcl.files import read_json
from spcl.study.keys import Keys, parse_pairs, read_keys
from spcl.study.orders import Order, order_file
from spcl.study.paths import JOBS, PACKAGE, RESULTS, ROOT
from spcl.study.run import Run
from spcl.study.settings import Evaluation
from spcl.study.targets import choose_request

COMMAND_VARIABLE = "SPCL_COMMAND"  # how `spcl run` hands over settings, out of reach of --config's parsing
NO_FORCING = (
    "Snakemake's --forceall and --forcerun would only copy finished work from the store. To train a "
    "cell again, use `spcl run --retrain CELL`. To score it or draw a figure again, name its file with --force."
)


class Workflow:
    """Targets are unknown while the Snakefile is read, so the run is planned when a rule first needs it."""

    evaluation_stages = tuple(f"evaluate_{name}" for name in get_args(Evaluation))

    def __init__(self, snakemake: Any) -> None:
        self.snakemake = snakemake
        self.order = cache(self._order)

    @cached_property
    def run(self) -> Run:
        snakemake = self.snakemake
        command = json.loads(os.environ.get(COMMAND_VARIABLE, "{}"))
        asked = snakemake.dag_settings
        targets = [os.path.relpath(target) for target in asked.targets if target != "all"]
        real = snakemake.executor_plugin is not None and not snakemake.dryrun and not snakemake.touch
        try:
            request = choose_request(self._given_keys() | command.get("keys", {}), targets)
            if targets and "all" in asked.targets:
                targets.append(str(RESULTS / request.study / "report.html"))
            if real and (asked.forceall or asked.forcerun):
                raise UserError(NO_FORCING)
            run = Run(request, targets, command.get("retrain", []), real, asked.forcetargets)
        except (UserError, OSError) as error:
            sys.exit(f"spcl: {describe_failure(error)}")
        for note in run.notes():
            print(f"spcl: {note}", file=sys.stderr)
        snakemake.dag.forcefiles.update(run.outputs_left)
        if real and self._under_conda:
            _link_package(run.folder)
        return run

    def _given_keys(self) -> Keys:
        """Read again from the text, since Snakemake takes `my photos #2` for `my photos`, and 2024_01 for 202401."""
        keys: Keys = {}
        for path in self.snakemake.config_settings.configfiles:
            keys |= read_keys(path)
        return keys | parse_pairs(self.snakemake.config_settings.config_args or [])

    def _order(self, rule: str, study: str, name: str) -> Order:
        if self.snakemake.is_main_process:
            return self.run.orders[rule, name]
        return read_json(order_file(RESULTS / study, rule, name))

    def report(self, wildcards: Any) -> list[str]:
        return [str(self.run.folder / "report.html")]

    def waits_for(self, rule: str, folder: str = "") -> Callable[[Any], list[str]]:
        return lambda wildcards: self.order(rule, wildcards.study, folder + wildcards.get("job", "report"))["waits_for"]

    def cost(self, rule: str, name: str) -> Callable[[Any], int]:
        return lambda wildcards: self.order(rule, wildcards.study, wildcards.job)["cost"][name]

    def all_cores(self, rule: str) -> Callable[[Any], int]:
        """On a workstation all that the run has, and on a cluster the job's own request."""
        snakemake, threads = self.snakemake, self.cost(rule, "threads")
        return lambda wildcards: (
            snakemake.cores if snakemake.is_main_process and snakemake.local_exec else threads(wildcards)
        )

    def environment(self, rule: str) -> Callable[[Any], str]:
        gpus = self.cost(rule, "gpus")
        return lambda wildcards: str(ROOT / "envs" / ("gpu.yaml" if gpus(wildcards) else "cpu.yaml"))

    @property
    def _under_conda(self) -> bool:
        return any(method.name == "CONDA" for method in self.snakemake.deployment_settings.deployment_method)

    def python(self, in_environment: bool = True) -> Callable[[Any], str]:
        """The command that runs a job's Python. -P keeps a user's files in the working folder off its path."""
        if in_environment and self._under_conda:
            return lambda wildcards: f"env PYTHONPATH={RESULTS / wildcards.study / JOBS / 'path'} python -P"
        return lambda wildcards: f"{shlex.quote(sys.executable)} -P"

    def finish(self) -> None:
        for exhibit in self.run.work.wanted_exhibits:
            print(f"spcl: wrote {(self.run.folder / exhibit.files[0]).absolute()}", file=sys.stderr)

    def salvage(self) -> None:
        """After a failure, report what did finish."""
        if not self.run.has_updated_study:
            folder = self.run.folder
            print(f"spcl: a job failed, so {folder} is as it was. {folder / 'logs'} has the reason.", file=sys.stderr)
            return
        order = order_file(self.run.folder, "write_exhibit", "report")
        finished = any((self.run.folder / path).exists() for path in self.run.plan.results if path.startswith("cells"))
        if finished and ("write_exhibit", "report") in self.run.orders:
            subprocess.run([sys.executable, "-P", "-m", "spcl.scripts", order], check=False)
        print("spcl: the study is unfinished. `spcl status` shows what failed; run again to continue.", file=sys.stderr)


def _link_package(folder: Path) -> None:
    """Let a conda environment import this very copy of spcl, and nothing else from this Python."""
    link = folder / JOBS / "path" / "spcl"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(PACKAGE)
