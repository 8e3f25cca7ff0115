"""DINOv2's silhouettes in fp32 and in bf16: python -m benchmarks.silhouettes ECSSD [STORE]

Each makes the masks of the images that the head was not fitted on. Time is CPU time, without loading. Set
OMP_NUM_THREADS, and run it with and without other work, to see what a shared machine costs.
"""

import sys
import time
from pathlib import Path

from spcl import hardware
from spcl.devices import claim_device
from spcl.silhouettes.dinov2 import Dinov2
from spcl.store.downloads import plan_download
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs
from tools.fit_head import score, split_ecssd

if __name__ == "__main__":
    pairs, store = split_ecssd(Path(sys.argv[1]))[1], Path(*sys.argv[2:] or ["store"])
    run_jobs([download := plan_download("dinov2")], store, 1)
    file = Entry(store, download.stage, download.key).folder / "model.safetensors"
    device = claim_device("cpu", hardware.cores())
    scores = []
    for name in ("fp32", "bf16"):
        backend = Dinov2(file, device, precision=name)
        score(backend, pairs[:1])
        started = time.process_time()
        scores.append(score(backend, pairs))
        print(f"{name}: {(time.process_time() - started) / len(pairs):.3f} s an image, IoU {scores[-1].mean():.4f}")
    print(f"The IoU of one of these {len(pairs)} images changes by at most {abs(scores[1] - scores[0]).max():.4f}.")
