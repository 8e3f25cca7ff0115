"""Fit the `dinov2` backend's head on ECSSD, and score it on images kept out of the fit.

python -m tools.fit_head ECSSD_DIR               # score the shipped head, beside grabcut
python -m tools.fit_head ECSSD_DIR --fit FILE    # fit a new head, save it and score it
"""

import argparse
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.files import replacing
from spcl.images.decode import read_image
from spcl.packs.fetch import obtain
from spcl.progress import progress
from spcl.silhouettes.backends import Backend, load_backend, predict, stream_masks
from spcl.silhouettes.dinov2 import HEAD_FILE, SIDE, Dinov2, Dinov2Encoder, build_head
from spcl.store.downloads import catalogue

KEEP_OUT_EVERY = 7
TARGET_SIDE = 64
EPOCHS = 20
BATCH_SIZE = 12
CPU = torch.device("cpu")


class Pair(NamedTuple):
    image: Path
    mask: Path


def split_ecssd(folder: Path) -> tuple[list[Pair], list[Pair]]:
    """Pairs to fit on, and pairs kept out. An image's number decides, so all copies of ECSSD agree."""
    masks = folder / "masks" if (folder / "masks").is_dir() else folder / "ground_truth_mask"
    images = sorted(folder.glob("images/[0-9][0-9][0-9][0-9].jpg"))
    pairs = [Pair(image, masks / f"{image.stem}.png") for image in images]
    kept_out = [pair for pair in pairs if int(pair.image.stem) % KEEP_OUT_EVERY == 0]
    if not kept_out or not all(pair.mask.is_file() for pair in pairs):
        raise UserError(
            f"{folder} is not ECSSD. It should hold images/0001.jpg and onwards, and a PNG for each in "
            "ground_truth_mask/ or masks/."
        )
    return [pair for pair in pairs if pair not in kept_out], kept_out


def read_truth(pair: Pair) -> np.ndarray:
    return read_image(pair.mask)[..., 0] > 127


def encode(pairs: Sequence[Pair], encoder_file: Path) -> Tensor:
    """(N, 768, 16, 16) float16. The encoder is frozen, so each image passes through it once."""
    images = [read_image(pair.image) for pair in pairs]
    outputs = predict(Dinov2Encoder(encoder_file), images, SIDE, CPU)
    return torch.stack([features.half() for features in progress(outputs, "features", len(pairs))])


def read_targets(pairs: Sequence[Pair]) -> Tensor:
    """(N, 1, 64, 64): the share of each cell that the object covers."""
    truths = (torch.from_numpy(read_truth(pair))[None].float() for pair in pairs)
    return torch.stack([F.adaptive_avg_pool2d(truth, TARGET_SIDE) for truth in truths])


def mask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, plus one minus each image's soft IoU, under which small objects count as much."""
    soft = logits.sigmoid()
    overlap = (soft * targets).sum((1, 2, 3))  # (B,)
    union = (soft + targets).sum((1, 2, 3)) - overlap
    return F.binary_cross_entropy_with_logits(logits, targets) + 1 - ((overlap + 1) / (union + 1)).mean()


def fit_head(features: Tensor, targets: Tensor) -> nn.Module:
    torch.manual_seed(0)
    head = build_head()
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=0.05)
    steps = EPOCHS * len(range(0, len(features), BATCH_SIZE))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.1)
    for _ in progress(range(EPOCHS), "epochs"):
        for rows in torch.randperm(len(features)).split(BATCH_SIZE):
            loss = mask_loss(head(features[rows].float()), targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return head.eval()


def intersection_over_union(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The IoU of two boolean masks, which is 1 if both are blank."""
    union = (predicted | truth).sum()
    return float((predicted & truth).sum() / union) if union else 1.0


def score(backend: Backend, pairs: Sequence[Pair]) -> np.ndarray:
    """(N,) the IoU of each image at its own size."""
    masks = stream_masks(backend, (read_image(pair.image) for pair in progress(pairs, "scores")))
    return np.array(
        [intersection_over_union(mask > 127, read_truth(pair)) for mask, pair in zip(masks, pairs, strict=True)]
    )


def save_head(head: nn.Module, file: Path, pairs: Sequence[Pair]) -> None:
    note = (
        f"{len(pairs)} images of ECSSD (Shi, Yan, Xu and Jia) and their annotators' masks: numbers up "
        f"to {pairs[-1].image.stem}, except multiples of {KEEP_OUT_EVERY}"
    )
    with replacing(file) as scratch:
        scratch.write_bytes(save(head.state_dict(), {"fitted_on": note}))


def main() -> None:
    parser = argparse.ArgumentParser(description="Score the dinov2 head on ECSSD, or fit a new one.")
    parser.add_argument("ecssd", type=Path, help="a folder with images/ and ground_truth_mask/ or masks/")
    parser.add_argument("--fit", type=Path, metavar="FILE", help="fit a new head and save it here")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spcl").setLevel(logging.INFO)

    to_fit, kept_out = split_ecssd(arguments.ecssd)
    with tempfile.TemporaryDirectory() as folder:
        encoder_file = Path(folder, "model.safetensors")
        obtain(encoder_file, catalogue()["dinov2"]["files"][encoder_file.name], local=None)
        if arguments.fit:
            save_head(fit_head(encode(to_fit, encoder_file), read_targets(to_fit)), arguments.fit, to_fit)
        backends: dict[str, Backend] = {
            "dinov2": Dinov2(encoder_file, CPU, arguments.fit or HEAD_FILE),
            "grabcut": load_backend("grabcut", None, CPU),
        }
        for name, backend in backends.items():
            scores = score(backend, kept_out)
            error = scores.std(ddof=1) / len(scores) ** 0.5
            print(f"{name}: IoU {scores.mean():.3f} (standard error {error:.3f}), {len(scores)} kept-out images")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
