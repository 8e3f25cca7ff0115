"""Fetch and verify one entry of resources/downloads.yaml."""

from pathlib import Path

from spcl.errors import UserError
from spcl.packs.fetch import obtain
from spcl.store.tasks import Task


def run(task: Task) -> None:
    local = Path(task.options["local"]) if task.options["local"] else None
    try:
        for name, about in task.options["files"].items():
            obtain(task.out / name, about, local / name if local and local.is_dir() else local)
    except UserError as error:
        raise UserError(f"{error} {task.options['otherwise']}") from error
