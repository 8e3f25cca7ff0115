"""The GPU tests and then the GPU benchmark, from a clone with nothing installed: `make test-gpu`.

It needs torch, torchvision, pytest, numpy, scipy, scikit-learn, Pillow, safetensors, PyYAML, filelock and tqdm,
and no network. The benchmark is the paper's Imagenette recipe, on as many generated JPEGs.
"""

import logging
import subprocess
import sys

import torch

from spcl import hardware
from spcl.commands.bench.timing import run_benchmark
from spcl.config.settings import Settings

IMAGES = 9469
RECIPE = Settings(queue_size=128, num_negative_prototypes=128, device="cuda")

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch sees no GPU here.")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-m", "gpu", "tests/gpu"])
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    print(run_benchmark(RECIPE, [], IMAGES, short_side=375, repeats=3, cores=hardware.cores()).describe())
    sys.exit(tests.returncode)
