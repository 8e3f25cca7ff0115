"""What the Snakefile's rules ask of a run.

spcl decides from keys which jobs are left, and tells Snakemake to run exactly those. File times decide nothing.
"""

import atexit
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from snakemake.io import ancient

from spcl.config.keys import Keys, parse_pairs, read_keys
from spcl.errors import UserError, describe_failure
from spcl.files import read_json
from spcl.hardware import nvidia_gpus
from spcl.paths import JOBS, PACKAGE, RESULTS, ROOT
from spcl.runner.cluster import adapt_slurm, retry_while_progressing
from spcl.runner.ending import print_ending
from spcl.runner.graph import REPORT, UPDATE, spec_file
from spcl.runner.run import Run
from spcl.runner.scope import Scope
from spcl.runner.targets import choose_request
from spcl.runner.timing import takes_gpu
from spcl.runner.watch import Watch
from spcl.store.execute import Spec
from spcl.store.jobs import Job

TURN = "group_turn"  # a resource that makes the jobs within one cluster job run one after another
GPU = "gpu"  # the resource, under the name that the SLURM plugin reads
MEMORY_GROWTH = 1.5
Wildcards = Any


@dataclass
class Command:
    """What `spcl run` hands over. Its settings are out of reach of --config's parsing."""

    keys: Keys = field(default_factory=dict)
    retrain: list[str] = field(default_factory=list)
    on_start: Callable[[Watch], None] | None = None  # it takes over all that is said to the user


class Workflow:
    """Targets are unknown while the Snakefile is read, so the run is planned when a rule first needs it."""

    command: ClassVar[Command] = Command()

    def __init__(self, snakemake: Any) -> None:
        self.snakemake = snakemake
        self.has_failed = False
        if not snakemake.is_main_process:  # on a cluster's node, it sizes a group's job steps again
            snakemake.register_resource(TURN, 1)

    @cached_property
    def run(self) -> Run:
        snakemake, asked = self.snakemake, self.snakemake.dag_settings
        real = snakemake.executor_plugin is not None and not snakemake.dryrun and not snakemake.touch
        dag = snakemake.dag
        targets = _names((), dag.targetfiles)
        markers = [target for target in _names((), asked.targets) if target.endswith(".done")]
        until = _names(dag.untilrules, dag.untilfiles) + markers
        scope = Scope(_names(dag.forcerules, dag.forcefiles), until, _names(dag.omitrules, dag.omitfiles))
        try:
            request = choose_request(self._given_keys() | self.command.keys, targets)
            if targets and (not asked.targets or "all" in asked.targets):
                targets.append(str(RESULTS / request.study / "report.html"))
            run = Run(request, targets, self.command.retrain, scope, real)
        except (UserError, OSError) as error:
            sys.exit(f"spcl: {describe_failure(error)}")
        for note in run.notes:
            print(f"spcl: {note}", file=sys.stderr)
        dag.forcefiles.update(run.outputs_left)
        if dag.omitfiles:  # Snakemake does not know which job makes a result
            dag.omitfiles.update(str(run.graph.marker(run.graph.jobs[key])) for key in run.skipped)
        if real:
            self.run = run  # for the methods that starting calls
            self._start()
        return run

    def _start(self) -> None:
        snakemake, run = self.snakemake, self.run
        if not snakemake.local_exec:
            snakemake.register_resource(TURN, 1)
            retry_while_progressing(run)
        elif GPU not in snakemake.global_resources and self._local_gpus:
            snakemake.register_resource(GPU, self._local_gpus)
        if snakemake.executor_plugin.name == "slurm":
            adapt_slurm(run.plan.settings.max_minutes)
        if self._under_conda:
            _link_package(run.folder)
        if self.command.on_start:
            self.command.on_start(Watch(run, snakemake.cores if snakemake.local_exec else None))
        else:  # Snakemake's own hooks come before its last lines, and not at all when there is nothing to do
            atexit.register(lambda: print_ending(run, self.has_failed))
        if set(run.jobs) <= run.skipped and run.work.report not in run.report_items:
            self.finish()  # Snakemake may have nothing to do, and then calls no hook

    def report(self, wildcards: Wildcards) -> str:
        return str(self.run.folder / "report.html")

    def made_by(self, *stages: str) -> Callable[[Wildcards], list[str]]:
        """An input function: the markers of the jobs of these stages that a rule's job takes its input from."""

        def markers(wildcards: Wildcards) -> list[str]:
            return [marker for marker in self._inputs(wildcards) if marker.split("/")[-2] in stages]

        return markers

    def cost(self, name: str) -> Callable[[Wildcards], int]:
        return self._threads if name == "threads" else lambda wildcards: self._cost(wildcards)[name]

    def _threads(self, wildcards: Wildcards) -> int:
        """On a workstation, a job that asked for more than the others would wait for them beside a free core."""
        cost = self._cost(wildcards)
        if self._is_local and not cost["in_network"]:
            return min(cost["threads"], self.run.plan.settings.threads)
        return cost["threads"]

    def memory(self, wildcards: Wildcards, attempt: int) -> int:
        """A job that was killed for its memory says nothing of why, so each retry asks for more."""
        cost = self._cost(wildcards)
        return round(cost["memory_mb"] * MEMORY_GROWTH ** (attempt - 1)) + cost["packs_mb"]

    def minutes(self, wildcards: Wildcards, attempt: int) -> int:
        return self._cost(wildcards)["minutes"] * attempt

    def gpus(self, wildcards: Wildcards) -> int:
        """On a workstation, any job that will take a GPU waits for one without holding a core."""
        asked = self._cost(wildcards)["gpus"]
        if not (self._is_local and self._local_gpus):
            return asked
        job = self.run.graph.by_name[wildcards.stage, wildcards.job]
        return min(max(1, asked), self._local_gpus) if takes_gpu(job) else 0

    @property
    def _is_local(self) -> bool:
        return self.snakemake.is_main_process and self.snakemake.local_exec

    @property
    def _local_gpus(self) -> int:
        return 1 if self.run.plan.settings.device == "mps" else len(nvidia_gpus())

    def all_cores(self, wildcards: Wildcards) -> int:
        """For a workstation's first jobs, which have priority. Only another data set's jobs could run beside them."""
        return self.snakemake.cores if self._is_local and len(self.run.plan.datasets) == 1 else self._threads(wildcards)

    def environment(self, wildcards: Wildcards) -> str:
        on_gpu = wildcards.get("stage", UPDATE) != UPDATE and self._cost(wildcards)["gpus"]
        return str(ROOT / "envs" / ("gpu.yaml" if on_gpu else "cpu.yaml"))

    @property
    def python(self) -> str:
        """The start of a rule's shell command. -P keeps a user's files in the working folder off Python's path."""
        if self._under_conda:
            return f"env PYTHONPATH={RESULTS}/{{wildcards.study}}/{JOBS}/path python -P"
        return shlex.quote(sys.executable).replace("{", "{{").replace("}", "}}") + " -P"

    def finish(self) -> None:
        self.run.update_if_skipped()
        self._update_report()
        if self.has_failed:
            sys.exit(1)

    def salvage(self) -> None:
        self.has_failed = True
        self._update_report()

    def _update_report(self) -> None:
        """No rule can do this, since Snakemake would first run the other cells' unfinished jobs."""
        if self.run.owes_report(self.has_failed):
            spec, log = spec_file(self.run.folder, REPORT, "report"), self.run.graph.logs / f"{REPORT}.log"
            log.parent.mkdir(exist_ok=True)
            log.unlink(missing_ok=True)
            if subprocess.run([sys.executable, "-P", "-m", "spcl.scripts", spec, "--log", log], check=False).returncode:
                self.has_failed = True

    def _given_keys(self) -> Keys:
        """Read again from the text, since Snakemake takes `my photos #2` for `my photos`, and 2024_01 for 202401."""
        keys: Keys = {}
        for path in self.snakemake.config_settings.configfiles:
            keys |= read_keys(path)
        return keys | parse_pairs(self.snakemake.config_settings.config_args or [])

    def _inputs(self, wildcards: Wildcards) -> list[str]:
        if not self.snakemake.is_main_process:
            return self._saved_spec(wildcards)["waits_for"]
        run, stage, name = self.run, wildcards.get("stage"), wildcards.get("job", "report")
        if stage == UPDATE:
            return self._markers(run.checks, is_left=True)
        if stage:
            job = run.graph.by_name[stage, name]
            return self._markers(job.inputs.values(), is_left=job.key in run.jobs or job.key in run.skipped)
        item = run.work.report_items.get(name)
        paths = item.results if item else [f"{name}.json"]
        is_left = item in run.report_items if item else paths[0] in run.results
        markers = self._markers((run.plan.results[path] for path in paths), is_left or bool(run.skipped))
        return [*markers, str(run.update_marker)] if run.checks else markers

    def _markers(self, jobs: Iterable[Job], is_left: bool) -> list[str]:
        """The inputs of a job that `is_left` to do, or is not.

        Snakemake would run a finished job if its marker were missing, or if an input were newer or to be remade.
        """
        graph, markers = self.run.graph, []
        shows_all = "--rulegraph" in sys.argv  # it says nothing of what is done, so nothing need be hidden
        for job in {job.key: job for job in jobs}.values():
            marker, is_finished = graph.marker(job), job.key not in graph.left
            if (marker.exists() if is_finished else is_left) or shows_all:
                markers.append(ancient(str(marker)) if is_finished else str(marker))
        return markers

    def _cost(self, wildcards: Wildcards) -> dict[str, int]:
        if not self.snakemake.is_main_process:
            return self._saved_spec(wildcards)["cost"]
        return vars(self.run.graph.by_name[wildcards.stage, wildcards.job].cost)

    def _saved_spec(self, wildcards: Wildcards) -> Spec:
        """On a cluster's node, Snakemake reads the Snakefile again, and must not plan the run a second time."""
        return read_json(spec_file(RESULTS / wildcards.study, wildcards.stage, wildcards.job))

    @property
    def _under_conda(self) -> bool:
        return any(method.name == "CONDA" for method in self.snakemake.deployment_settings.deployment_method)


def _names(rules: Iterable[Any], files: Iterable[str]) -> list[str]:
    return sorted([*map(str, rules), *map(os.path.relpath, files)])


def _link_package(folder: Path) -> None:
    """Let a conda environment import this very copy of spcl, and nothing else from this Python."""
    link = folder / JOBS / "path" / "spcl"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(PACKAGE)
