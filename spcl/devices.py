"""Choosing a device and a precision, and sharing a machine's GPUs between jobs."""

import ctypes
import logging
import os
import platform
import re
import resource
import shlex
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from spcl import hardware
from spcl.errors import UserError

BUILDS = "https://download.pytorch.org/whl"
NEW_BUILD, NEW_BUILDS_DRIVER, NEW_BUILDS_CARD = "cu130", 580, (7, 5)  # Turing
OLD_BUILD, OLD_BUILDS_DRIVER = "cu126", 525
TRITONS_CARD = (7, 0)
ON_THE_CPU = "To run on the CPU instead, set device=cpu."
STATUS = Path("/proc/self/status")
log = logging.getLogger(__name__)
_held: list[FileLock] = []  # until the process ends, or `restoring_torch` does


def claim_device(device: str, threads: int) -> torch.device:
    """Set torch's threads and return this job's device. Under `auto` that is an NVIDIA GPU if there is one."""
    torch.set_num_threads(threads)
    keep_freed_memory()
    if device == "mps":
        if not torch.backends.mps.is_available():
            raise UserError("device=mps needs a Mac with Apple silicon, and torch finds none here. Set device=cpu.")
        return torch.device("mps")
    return open_gpu(claim_gpus(1)[0]) if uses_gpu(device) else torch.device("cpu")


def open_gpu(index: int) -> torch.device:
    """torch lists a card that it has no code for, and fails only when something runs on it."""
    device = torch.device("cuda", index)
    try:
        torch.cuda.set_device(device)
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise UserError(f"GPU {index} cannot be used: {str(error).splitlines()[0]}. {ON_THE_CPU}") from error
        build = NEW_BUILD if torch.cuda.get_device_capability(index) >= NEW_BUILDS_CARD else OLD_BUILD
        is_old = any(gpu.driver and _major(gpu.driver) < NEW_BUILDS_DRIVER for gpu in hardware.nvidia_gpus())
        first = f"Update the driver to {NEW_BUILDS_DRIVER} or later. " if is_old and build == NEW_BUILD else ""
        fault = f"This torch has no code for {torch.cuda.get_device_name(index)}."
        raise UserError(f"{fault} {first}{_install(build)}") from error
    return device


def keep_freed_memory() -> None:
    """Stop glibc returning each large tensor's memory to the system, which costs page faults in the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**28)


def uses_gpu(device: str) -> bool:
    """A GPU that cannot be used is an error, since a job that took the CPU instead could run for weeks."""
    if device not in ("auto", "cuda"):
        return False
    if torch.cuda.is_available():
        return True
    if gpus := hardware.nvidia_gpus():
        raise UserError(_why_unusable(gpus[0]))
    if device == "cuda":
        raise UserError("A GPU was asked for, by device=cuda or gpus=N, but there is none here. Set device=cpu.")
    return False


def _why_unusable(gpu: hardware.Gpu) -> str:
    if not gpu.driver:
        return f"This machine has {gpu.name}, whose driver does not answer. Reboot, or reinstall it. {ON_THE_CPU}"
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU alone"
    fault = f"This machine has {gpu.name} with driver {gpu.driver}, but torch, built for {built_for}, cannot use it."
    driver = _major(gpu.driver)
    if driver < OLD_BUILDS_DRIVER:
        return f"{fault} Update the driver to {OLD_BUILDS_DRIVER} or later. {ON_THE_CPU}"
    if _major(torch.version.cuda or "0") == (13 if driver >= NEW_BUILDS_DRIVER else 12):
        return f"{fault} That build fits the driver, so check CUDA_VISIBLE_DEVICES and nvidia-smi. {ON_THE_CPU}"
    return f"{fault} {_install(NEW_BUILD if driver >= NEW_BUILDS_DRIVER else OLD_BUILD)}"


def _major(number: str) -> int:
    return int(number.partition(".")[0])


def _install(build: str) -> str:
    pinned = " ".join(f"{name}=={version(name).partition('+')[0]}+{build}" for name in ("torch", "torchvision"))
    command = f"{shlex.quote(sys.executable)} -m pip install {pinned} --extra-index-url {BUILDS}/{build}"
    return f"Install the build that fits:\n  {command}\n{ON_THE_CPU}"


def lacks_for_compiling(device: torch.device) -> str | None:
    """What Triton needs to compile for this GPU and does not have, if anything."""
    # Debian's own scheme names a folder that has no headers.
    headers = Path(
        sysconfig.get_paths(sysconfig.get_default_scheme().replace("posix_local", "posix_prefix"))["include"]
    )
    needs = {
        "the triton package": find_spec("triton"),
        "a C compiler": os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"),
        "Python.h, from python3-dev or the like": (headers / "Python.h").exists(),
        "a Volta card or later": torch.cuda.get_device_capability(device) >= TRITONS_CARD,
    }
    return " and ".join(name for name, found in needs.items() if not found) or None


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def memory_mb(name: str) -> float | None:
    """A line of this process's status, which only Linux has."""
    found = re.search(rf"{name}:\s*(\d+)", STATUS.read_text()) if STATUS.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


def peak_memory_mb(with_children: bool = False) -> float:
    """Of this process, or of its largest child. On Linux, its own ru_maxrss would start from its parent's."""
    unit = (1 if sys.platform == "darwin" else 1024) / 1e6
    own = memory_mb("VmHWM") or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit) if with_children else own


@contextmanager
def restoring_torch() -> Iterator[None]:
    """Undo what jobs set for the whole process, and give up any GPU that they claimed."""
    cudnn, matmul, threads, held = torch.backends.cudnn, torch.backends.cuda.matmul, torch.get_num_threads(), len(_held)
    flags = cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32 = flags
        if len(_held) > held:
            torch.cuda.empty_cache()
            claim_gpus.cache_clear()
        while len(_held) > held:
            _held.pop().release()
        if torch.cuda.is_initialized():
            torch.cuda.set_device(gpu)


@cache
def claim_gpus(count: int) -> list[int]:
    """Indices of `count` visible GPUs that no other job of this user holds."""
    visible = range(torch.cuda.device_count())
    if count > len(visible):
        raise UserError(f"gpus={count}, but torch sees {len(visible)}. Lower gpus.")
    names = [str(torch.cuda.get_device_properties(index).uuid) for index in visible]
    return claim_slots(names, count, Path(tempfile.gettempdir()) / f"spcl-gpus-{os.getuid()}")


def claim_slots(names: list[str], count: int, folder: Path) -> list[int]:
    """Lock `count` of `names` for the life of this process, waiting until that many are free."""
    folder.mkdir(exist_ok=True)
    told = False
    while True:
        locks: dict[int, FileLock] = {}
        with FileLock(folder / "turn"):  # two jobs that each took half would both give up
            for index, name in enumerate(names):
                lock = FileLock(folder / f"{name}.lock", blocking=False)
                try:
                    lock.acquire()
                except Timeout:
                    continue
                locks[index] = lock
                if len(locks) == count:
                    _held.extend(locks.values())
                    return list(locks)
            for lock in locks.values():
                lock.release()
        if not told:
            log.info("waiting for %d free GPU(s)", count)
            told = True
        time.sleep(1)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """Under `auto`: bf16 where the hardware computes in it, else fp16 on a GPU and fp32 on a CPU or a Mac's."""
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def forbid_tf32() -> None:
    """A GPU would otherwise convolve fp32 tensors with ten bits of mantissa."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)
