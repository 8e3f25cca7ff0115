"""What this machine has, as far as can be told without torch."""

import os
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

NO_DEVICES = 6  # nvidia-smi's status in a job that was given none
PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA, DISPLAY_CLASS = "0x10de", "0x03"
OMP_NUM_THREADS = os.environ.get("OMP_NUM_THREADS", "")  # the user's, read before a job sets its own


class Gpu(NamedTuple):
    number: str
    uuid: str
    driver: str
    name: str


def cores() -> int:
    """Those that this process may use. Like `nproc`, it keeps to the affinity mask and to OMP_NUM_THREADS."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = OMP_NUM_THREADS.partition(",")[0].strip()
    return min(allowed, int(asked) or allowed) if asked.isdecimal() else allowed


def processor() -> str:
    return _about_processor("model name") or platform.machine()


def has_bf16() -> bool:
    return "avx512_bf16" in _about_processor("flags").split()


@cache
def _about_processor(field: str) -> str:
    described = Path("/proc/cpuinfo")
    lines = described.read_text().splitlines() if described.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(field)), "")


@cache
def nvidia_gpus() -> list[Gpu]:
    """The GPUs that the driver lists and CUDA_VISIBLE_DEVICES allows, whether or not torch can use them.

    If the driver does not answer, there is one with no driver, where SLURM or the bus says that there is a card.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1", "NoDevFiles"):
        return []
    silent = [Gpu("0", "", "", "a GPU")]
    given = silent if os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS") else []
    if not shutil.which("nvidia-smi"):
        return given
    query = ["nvidia-smi", "--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    if done.returncode:
        return silent if done.returncode != NO_DEVICES and _has_nvidia_card() else given
    gpus = [Gpu(*line.split(", ", 3)) for line in done.stdout.splitlines() if line.count(", ") >= 3]
    if visible is None:
        return gpus
    # An entry may name a part of a card, or count from the job's own first one, so only their number is sure.
    entries = visible.split(",") if gpus else []
    return [next((gpu for gpu in gpus if each in (gpu.number, gpu.uuid)), gpus[0]) for each in entries]


def _has_nvidia_card() -> bool:
    devices = (file.parent for file in PCI_DEVICES.glob("*/vendor") if file.read_text().strip() == NVIDIA)
    return any((device / "class").read_text().startswith(DISPLAY_CLASS) for device in devices)
