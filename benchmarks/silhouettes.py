"""DINOv2's silhouettes in fp32 and, if the CPU has it, in bf16: python -m benchmarks.silhouettes ECSSD [STORE]

Each makes the masks of the images that the head was not fitted on, on an idle machine and then beside a busy process
on every core. Time is CPU time, without loading.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from spcl import hardware
from spcl.startup import prepare_process
from spcl.store.downloads import plan_download
from spcl.store.entries import Entry
from spcl.store.execute import run_jobs


@contextmanager
def busy_cores(count):
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for other in others:
            other.kill()


if __name__ == "__main__":
    prepare_process()
    from spcl.devices import claim_device
    from spcl.silhouettes.dinov2 import Dinov2
    from tools.fit_head import score, split_ecssd

    pairs, store = split_ecssd(Path(sys.argv[1]))[1], Path(*sys.argv[2:] or ["store"])
    run_jobs([download := plan_download("dinov2")], store, 1)
    file = Entry(store, download.stage, download.key).folder / "model.safetensors"
    device = claim_device("cpu", hardware.cores())
    scores = {}
    for name in ("fp32", "bf16") if hardware.has_bf16() else ("fp32",):
        backend = Dinov2(file, device, precision=name)
        score(backend, pairs[:1])
        for state, others in (("idle", 0), ("busy", len(os.sched_getaffinity(0)))):
            with busy_cores(others):
                started = time.process_time()
                scores[name] = score(backend, pairs)
                seconds = (time.process_time() - started) / len(pairs)
            print(f"{name}, {state}: {seconds:.3f} s an image, IoU {scores[name].mean():.4f}")
    if "bf16" in scores:
        print(f"One image's IoU changes by at most {abs(scores['bf16'] - scores['fp32']).max():.4f}.")
