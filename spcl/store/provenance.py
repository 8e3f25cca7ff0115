"""The code, libraries and hardware that a job ran on."""

import platform
import subprocess
import sys
from typing import Any

import spcl
from spcl.hardware import processor
from spcl.paths import ROOT

LIBRARIES = ("torch", "torchvision", "timm", "transformers", "faiss", "numpy", "sklearn", "cv2", "PIL")


def describe_machine(threads: int, device: str) -> dict[str, Any]:
    """This lists the libraries that the process has imported, so call it when the work is done."""
    used = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
    hardware: dict[str, Any] = {"cpu": processor(), "threads": threads}
    if "torch" in used and (cuda := sys.modules["torch"].cuda).is_initialized():
        hardware["gpu"] = cuda.get_device_name()
    if device == "mps":
        hardware["gpu"] = f"{processor()} GPU, by MPS"
    return {
        "code": {"spcl": spcl.__version__, "commit": _commit()},
        "libraries": {"python": platform.python_version(), **used},
        "hardware": hardware,
    }


def _commit() -> str | None:
    """The commit of a clone, marked if it has been edited. An installed package has none."""
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
