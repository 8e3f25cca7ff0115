"""`spcl predict` beside a plain timm loop: python -m benchmarks.predict timm:NAME FOLDER [COUNT]...

The folder's images are repeated up to each COUNT. Each contender has a process of its own, with one thread. Its time
is CPU time from after the imports, and includes loading the model.
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from spcl import api
from spcl.images.listing import list_images


def by_spcl(model, folder, precision="fp32"):
    return [row["probability"] for row in api.predict(model, folder, device="cpu", precision=precision)]


def by_spcl_in_bf16(model, folder):
    return by_spcl(model, folder, "bf16")


@torch.inference_mode()
def by_timm(model, folder):
    network = timm.create_model(model.removeprefix("timm:"), pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    batches = DataLoader(ImageFolder(folder, transform), batch_size=32)
    return [each for images, _ in batches for each in network(images).softmax(dim=1).amax(dim=1).tolist()]


def measure(contender, model, folder):
    torch.set_num_threads(1)
    started = time.process_time()
    probabilities = contender(model, folder)
    return probabilities, time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    model, source, *counts = sys.argv[1:]
    files = [Path(source, path).resolve() for path in list_images(Path(source))]
    for count in map(int, counts or [500]):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "all").mkdir()
            for number, file in enumerate(islice(cycle(files), count)):
                Path(folder, "all", f"{number:07}{file.suffix}").symlink_to(file)
            answers = []
            for contender in (by_timm, by_spcl, by_spcl_in_bf16):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    probabilities, seconds, megabytes = pool.submit(measure, contender, model, folder).result()
                answers.append(torch.tensor(probabilities))
                apart = (answers[-1] - answers[0]).abs().max()
                print(
                    f"{contender.__name__}, {count:,} images: {count / seconds:.1f} a second, {megabytes:,.0f} MB, "
                    f"top probabilities within {apart:.1e} of timm's"
                )
