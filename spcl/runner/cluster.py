"""What Snakemake and its SLURM plugin leave undone on a cluster. Neither has a hook for it, so their code is wrapped.

`make test-slurm` runs all of this on a real cluster. pyproject.toml allows only the minor versions that passed it.
"""

from collections.abc import Callable
from typing import Any

from spcl.runner.run import Run
from spcl.store.entries import STATE, Entry


def adapt_slurm(max_minutes: int | None) -> None:
    import snakemake_executor_plugin_slurm as plugin

    query, submit = plugin.query_job_status, plugin.get_submit_command

    async def query_job_status(*arguments: Any, **options: Any) -> tuple[dict[str, str] | None, float | None]:
        """The plugin waits for ever on a pre-empted job. Ours are submitted with --no-requeue, so that is its end."""
        states, seconds = await query(*arguments, **options)
        for job, state in (states or {}).items():
            word = state.partition(" ")[0]  # sacct says "CANCELLED by 1234", which the plugin would wait on too
            states[job] = "FAILED" if word == "PREEMPTED" else word
        return states, seconds

    def get_submit_command(job: Any, *arguments: Any, **options: Any) -> str:
        """A group asks for the sum of its jobs' times, so the limit is set here. sbatch takes the last such flag."""
        command = submit(job, *arguments, **options) + " --no-requeue"
        is_too_long = max_minutes and job.resources.get("runtime", 0) > max_minutes
        return f"{command} --time={max_minutes}" if is_too_long else command

    plugin.query_job_status, plugin.get_submit_command = query_job_status, get_submit_command


def retry_while_progressing(run: Run) -> None:
    """An attempt that finished a job or saved a checkpoint uses up no retry, and the next asks for no more memory."""
    from snakemake.scheduling.job_scheduler import JobScheduler

    handle: Callable[..., None] = JobScheduler._handle_error
    entries = {str(run.graph.marker(job)): Entry(run.plan.store, job.stage, job.key) for job in run.jobs.values()}
    reached = {marker: _reached(entry) for marker, entry in entries.items()}

    def handle_error(scheduler: Any, job: Any, *arguments: Any, **options: Any) -> None:
        markers = [str(file) for each in (job.jobs if job.is_group() else [job]) for file in each.output]
        now = {marker: _reached(entries[marker]) for marker in markers if marker in entries}
        if job.restart_times and any(each - reached[marker] for marker, each in now.items()):
            job.attempt -= 1
        reached.update({marker: reached[marker] | each for marker, each in now.items()})
        handle(scheduler, job, *arguments, **options)

    JobScheduler._handle_error = handle_error


def _reached(entry: Entry) -> set[Any]:
    """Gains a member whenever a job gets further."""
    saves = [file for file in entry.partial.glob(f"*{STATE}") if not file.name.startswith(".")]  # no scratch file
    record = entry.record()
    return {file.stat().st_mtime_ns for file in saves} | ({record["id"]} if record else set())
