"""Which jobs Snakemake's --forcerun, --until and --omit-from mean."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from spcl.config.stages import STAGE_VERSIONS
from spcl.plan.study import Study
from spcl.store.jobs import Job, upstream


@dataclass(frozen=True)
class Scope:
    """Each has names of stages, and paths of results or of jobs' markers."""

    forced: Collection[str] = ()
    until: Collection[str] = ()
    omitted: Collection[str] = ()

    def allowed_keys(self, plan: Study, jobs: Mapping[str, Job]) -> set[str]:
        """Those of `jobs` that this run may start."""
        ends = [keys_named(name, plan, jobs) for name in self.until]
        # A name that is no job's is of the report, which comes last.
        reached = upstream(jobs[key] for keys in ends for key in keys or ()) if ends and None not in ends else jobs
        return set(reached) - _with_dependents(self.omitted, plan, jobs)

    def forced_keys(self, plan: Study, jobs: Mapping[str, Job]) -> set[str]:
        return _with_dependents(self.forced, plan, jobs) & self.allowed_keys(plan, jobs)


EVERYTHING = Scope()


def keys_named(name: str, plan: Study, jobs: Mapping[str, Job]) -> set[str] | None:
    if name in STAGE_VERSIONS or name.endswith(".done"):
        return {key for key, job in jobs.items() if job.stage == name or name.endswith(f".{key[:8]}.done")}
    job = plan.results.get(name.removeprefix(f"{plan.folder}/"))
    return {job.key} & set(jobs) if job else None


def _with_dependents(names: Iterable[str], plan: Study, jobs: Mapping[str, Job]) -> set[str]:
    keys = {key for name in names for key in keys_named(name, plan, jobs) or ()}
    for key, job in jobs.items():  # inputs come first
        if any(other.key in keys for other in job.inputs.values()):
            keys.add(key)
    return keys
