"""Run a study's trials, say how each went, and keep their speeds for `spcl plan`."""

import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from threading import Semaphore

from spcl.commands.check.measuring import Outcome, backend_of, measure
from spcl.commands.check.sample import make_sample
from spcl.commands.check.trials import images_needed, plan_trials
from spcl.commands.plan import estimate_time
from spcl.config.keys import Keys
from spcl.plan.cell_jobs import StudyDataset
from spcl.plan.study import Study
from spcl.runner.targets import choose_request
from spcl.runner.timing import Machine, Rate, kind_of, save_measurements, this_machine
from spcl.runner.work_left import State
from spcl.store.jobs import Job


def check(keys: Keys) -> bool:
    """Whether nothing would fail."""
    plan = Study.of_grids(choose_request(keys, []), remember=True)
    device, faults = plan.request.settings.device, 0
    machine = this_machine(plan.store, device)
    measured: dict[str, Rate] = {}
    for note in plan.notes():
        print(f"Note: {note}")
    (plan.store / "download").mkdir(parents=True, exist_ok=True)
    for name in plan.datasets:
        # In the store, since a node's own disk may be small, and so that a store that cannot be written is found now.
        with tempfile.TemporaryDirectory(prefix=".check-", dir=plan.store) as scratch:
            jobs, store = plan.datasets[name], Path(scratch, "store")
            sample, description = make_sample(jobs, images_needed(jobs), Path(scratch))
            store.mkdir(exist_ok=True)
            (store / "download").symlink_to(plan.store / "download")
            trials = plan_trials(plan, name, sample)
            print(f"\n{name}: {len(trials)} jobs, on {description}.", flush=True)
            for fault in _faults_at_full_size(jobs):
                faults += 1
                print(f"  FAILS    {fault}")
            for job, outcome in _run_all(trials, store, machine):
                if kind_of(job) not in measured or (outcome and outcome.fault):
                    print(_describe(job, outcome), flush=True)
                faults += bool(outcome and outcome.fault)
                if outcome and outcome.measured:
                    measured.setdefault(kind_of(job), outcome.measured)
    save_measurements(plan.store, machine, measured)
    if faults:
        print(f"\n{faults} kind(s) of job would fail, for the reasons above.")
        return False
    left, _ = State(plan).work_left(plan.results)
    print(f"\nNothing would fail. The study has {len(left):,} jobs left.")
    if left:
        print(estimate_time(this_machine(plan.store, device), left.values()).describe())
    return True


def _faults_at_full_size(jobs: StudyDataset) -> Iterator[str]:
    """Those that a sample would not show."""
    if not jobs.source.available:
        yield "It needs your copy of ImageNet. Give imagenet=FOLDER."
    for setting, least in jobs.least_images.items():
        if least > jobs.source.pretraining_images:
            yield f"{setting} needs {least:,} images, and there are {jobs.source.pretraining_images:,}. Lower it."


def _run_all(jobs: Mapping[str, Job], store: Path, machine: Machine) -> Iterator[tuple[Job, Outcome | None]]:
    """As many at once as a run would have, since they slow each other down. None is for one whose input failed."""
    threads = max(machine.threads(job) for job in jobs.values() if job.stage == "pretrain" or "encoder" in job.needs)
    turns = Semaphore(1 if machine.gpus else machine.cores // threads)
    futures: dict[str, Future[Outcome | None]] = {}

    def run(job: Job) -> Outcome | None:
        inputs = [futures[each.key].result() for each in job.inputs.values()]
        if not all(outcome and outcome.measured for outcome in inputs):
            return None
        with turns:
            return measure(job, store, machine.threads(job))

    with ThreadPoolExecutor(len(jobs)) as pool:
        for key, job in jobs.items():
            futures[key] = pool.submit(run, job)
        yield from ((job, futures[key].result()) for key, job in jobs.items())


def _describe(job: Job, outcome: Outcome | None) -> str:
    if job.stage == "pretrain":
        about = job.settings["history"][-1][0] if job.settings.get("history") else "untrained"
    else:
        about = "" if "encoder" in job.needs else backend_of(job.settings) or job.label
    name = f"{job.stage.replace('_', ' ')} {about}".strip()
    if outcome is None:
        return f"  not run  {name}: it needs what failed"
    if outcome.measured is None:
        return f"  FAILS    {name}: {outcome.fault}"
    memory = [f"{outcome.measured.memory_mb / 1000:.1f} GB"]
    memory += [f"{outcome.measured.gpu_mb / 1000:.1f} GB of the GPU's"] if outcome.measured.gpu_mb else []
    if outcome.measured.memory_mb > job.cost.memory_mb + job.cost.packs_mb:
        memory.append(f"more than it asks a cluster for: add --set-resources {job.stage}:mem_mb=N")
    return f"  ok       {name}: {', '.join([*outcome.remarks, *memory])}"
