"""The GPU tests and then the GPU benchmark, from a clone with nothing installed: `make test-gpu`.

It needs torch, torchvision, pytest, numpy, scipy, scikit-learn, Pillow, OpenCV, safetensors, pydantic,
PyYAML, filelock and tqdm, and no network. The benchmark is the paper's recipe on an Imagenette's worth of JPEGs.
"""

import logging
import subprocess
import sys

import torch

from spcl.bench.race import run_race

IMAGES = 9469

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU here.")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu"])
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(run_race({"preset": "paper", "device": "cuda"}, [], IMAGES, short_side=375, repeats=3).describe())
    sys.exit(tests.returncode)
