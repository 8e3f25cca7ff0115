"""Choosing a device and a precision, and sharing a machine's GPUs between jobs."""

import ctypes
import logging
import os
import platform
import tempfile
import time
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from spcl.errors import UserError

log = logging.getLogger(__name__)
_held: list[FileLock] = []  # until the process ends


def claim_device(device: str, threads: int) -> torch.device:
    """Set torch's threads and return this job's device. Under `auto` that is a GPU if there is one."""
    torch.set_num_threads(threads)
    keep_freed_memory()
    if not uses_gpu(device):
        return torch.device("cpu")
    torch.cuda.set_device(claim_gpus(1)[0])
    return torch.device("cuda", torch.cuda.current_device())


def keep_freed_memory() -> None:
    """Stop glibc returning each large tensor's memory to the system, which costs page faults in the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**28)


def uses_gpu(device: str) -> bool:
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("device=cuda, but torch sees no GPU here. Check the driver, or set device=cpu.")
    return device != "cpu" and torch.cuda.is_available()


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
    """Under `auto`: bf16 where the hardware computes in it, else fp16 on a GPU and fp32 on a CPU."""
    if precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def forbid_tf32() -> None:
    """A GPU would otherwise convolve fp32 tensors with ten bits of mantissa."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)
