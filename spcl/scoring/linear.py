"""Linear classifiers on a frozen backbone."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.augment.crops import crop, draw_boxes
from spcl.augment.views import normalise
from spcl.devices import autocast, choose_dtype
from spcl.errors import UserError
from spcl.models.checkpoints import load_checkpoint, save_checkpoint
from spcl.models.inference import in_parts
from spcl.packs.batches import Batches
from spcl.packs.packed import Pack
from spcl.progress import progress
from spcl.randomness import generator
from spcl.scoring.frozen_model import FrozenModel
from spcl.store.entries import CLASSIFIER

CROP_SCALE = 0.08  # RandomResizedCrop's default, which PCL's probe uses
MILESTONES = (0.6, 0.8)  # appendix E: epochs 60 and 80 of 100, and 12 and 16 of 20
MOMENTUM = 0.9
LOGISTIC_ITERATIONS = 1000


def learning_rate(initial: float, epoch: int, epochs: int) -> float:
    return initial * 0.1 ** sum(epoch >= max(1, round(share * epochs)) for share in MILESTONES)


def fit_sgd(
    model: FrozenModel, train: Pack, epochs: int, lr: float, batch_size: int, seed: int, state: Path, flip: bool = True
) -> nn.Linear:
    """The paper's protocol (appendix E): random crops and flips, no weight decay, and the last epoch counts.

    It saves to `state` after each epoch, and continues from there.
    """
    device = model.device
    images = Batches(train, device)
    labels = torch.from_numpy(train.manifest.labels).to(device)
    size = model.transform.image_size
    dtype = choose_dtype(model.precision, device)
    with torch.no_grad():
        width = model.backbone(torch.zeros(1, 3, size, size, device=device)).shape[1]
    start = generator(seed, "probe weights").normal(0, 0.01, (len(train.manifest.classes), width))
    classifier = _linear(torch.from_numpy(start), torch.zeros(len(start)), device).requires_grad_()
    optimiser = torch.optim.SGD(classifier.parameters(), lr, MOMENTUM)
    tensors = dict(classifier.state_dict())
    for name, weight in classifier.named_parameters():
        tensors[f"momentum.{name}"] = optimiser.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    saved, facts = load_checkpoint(state) if state.exists() else ({}, {"epochs": 0})
    for name, tensor in saved.items():
        tensors[name].copy_(tensor)

    def embed_crops(pixels: Tensor, boxes: Tensor, shapes: Tensor) -> Tensor:
        views = normalise(crop(pixels, boxes, size, shapes).div_(255))
        with torch.no_grad(), autocast(device, dtype):
            return model.backbone(views)

    at_once = batch_size
    for epoch in progress(range(facts["epochs"], epochs), "probe epoch"):
        optimiser.param_groups[0]["lr"] = learning_rate(lr, epoch, epochs)
        rng = generator(seed, "probe batches", epoch)
        order = rng.permutation(train.manifest.labelled_rows)
        boxes = torch.from_numpy(draw_boxes(train.manifest.sizes[order], CROP_SCALE, rng, flip)).to(device)
        for (numbers, pixels), box in zip(images.in_order(batch_size, order), boxes.split(batch_size), strict=True):
            features, at_once = in_parts(embed_crops, (pixels, box, images.sizes[numbers]), at_once)
            optimiser.zero_grad()
            F.cross_entropy(classifier(features.float()), labels[numbers]).backward()
            optimiser.step()
        save_checkpoint(state, tensors, {"epochs": epoch + 1})
        images.keep_on_device_if_it_fits()
    if not classifier.weight.isfinite().all():
        raise UserError(f"The probe's weights stopped being finite. Lower probe_lr (now {lr}).")
    return classifier.requires_grad_(False)


def fit_logistic(features: Tensor, labels: np.ndarray, classes: int) -> nn.Linear:
    """Logistic regression on standardised `features` (N, D), with the scaling folded into its weights."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler()
    model = LogisticRegression(max_iter=LOGISTIC_ITERATIONS).fit(scaler.fit_transform(features.cpu().numpy()), labels)
    weights = model.coef_ / scaler.scale_
    biases = model.intercept_ - weights @ scaler.mean_
    if len(model.classes_) == 2:  # fitted as one score, for the second class
        weights, biases = np.concatenate([-weights, weights]) / 2, np.concatenate([-biases, biases]) / 2
    assert len(weights) == classes, "every class has training images"
    return _linear(torch.from_numpy(weights), torch.from_numpy(biases), features.device)


def save_classifier(folder: Path, classifier: nn.Linear) -> None:
    save_checkpoint(folder / CLASSIFIER, classifier.state_dict(), {})


def load_classifier(folder: Path, device: torch.device) -> nn.Linear:
    return _linear(**load_checkpoint(folder / CLASSIFIER)[0], device=device)


def _linear(weight: Tensor, bias: Tensor, device: torch.device) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer.to(device).requires_grad_(False)
