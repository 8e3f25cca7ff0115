"""The GPU tests and then the GPU benchmark, from a clone with nothing installed: `make test-gpu`.

It needs torch, torchvision, pytest, numpy, scipy, scikit-learn, Pillow, safetensors, PyYAML, filelock and tqdm,
and no network. The benchmark is the paper's Imagenette recipe, on as many generated JPEGs.

    python -m benchmarks.gpu --paper IMAGES MASKS [--minutes 8] [key=value ...]

trains and scores the paper's Imagenette cells instead, without Snakemake. That also needs pydantic, pandas, OpenCV,
matplotlib, Jinja2 and tensorboard. After --minutes it saves and exits with status 75, and the same command continues.
"""

import argparse
import logging
import signal
import subprocess
import sys

import torch

from spcl import hardware
from spcl.commands.bench.timing import run_benchmark
from spcl.config.keys import parse_pairs
from spcl.config.settings import Settings
from spcl.errors import UserError
from spcl.runner.in_process import run_study

IMAGES = 9469
RECIPE = Settings(queue_size=128, num_negative_prototypes=128, device="cuda")
CELLS = {"preset": "paper", "methods": "moco,spcl", "epochs": "50,100", "evaluations": "linear,knn", "device": "cuda"}
UNFINISHED = 75
AGAIN_SECONDS = 30  # training takes no notice of a signal in its last step


def test_and_time() -> int:
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU here.")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu"])
    print(run_benchmark(RECIPE, [], IMAGES, short_side=375, repeats=3, cores=hardware.cores()).describe())
    return tests.returncode


def train_cells(keys: dict[str, str], minutes: float) -> int:
    """The time's end is an interrupt, on which training saves its state."""
    alarms = []

    def interrupt(*_: object) -> None:
        alarms.append(True)
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts by ignoring it
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 60 * minutes, AGAIN_SECONDS)
    try:
        run_study(CELLS | keys, [])
    except (UserError, KeyboardInterrupt):
        if not alarms:
            raise
        print("The time is up. Run the same command to continue.")
        return UNFINISHED
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--paper", nargs=2, metavar=("IMAGES", "MASKS"))
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    given = parser.parse_intermixed_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if not given.paper:
        sys.exit(parser.error("Settings need --paper.") if given.settings or given.minutes else test_and_time())
    folders = dict(zip(("images", "masks"), given.paper, strict=True))
    sys.exit(train_cells(folders | parse_pairs(given.settings), given.minutes))
