"""Plan the downloads that resources/downloads.yaml lists."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spcl.paths import RESOURCES
from spcl.store.jobs import Cost, Job


@cache
def catalogue() -> dict[str, Any]:
    return yaml.safe_load((RESOURCES / "downloads.yaml").read_text(encoding="utf-8"))


def plan_download(name: str, local: Path | None = None) -> Job:
    """The key holds only checksums, so a user's `local` copy gives the same entry as the download."""
    entry = catalogue()[name]
    checksums = {file: about.get("checksum") for file, about in entry["files"].items()}
    return Job(
        "download",
        name,
        {"checksums": checksums},
        options={"files": entry["files"], "otherwise": entry["otherwise"], "local": local and str(local)},
        cost=Cost(memory_mb=1000, minutes=15 + entry["disk_mb"] // 30, disk_mb=entry["disk_mb"]),
    )
