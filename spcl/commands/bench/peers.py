"""MoCo v2 as people write it, from torchvision's parts or lightly's, and a bare loop as the upper bound.

They get our network, mixed precision, channels-last, fused optimiser and compiler. They are spared the
grouped batch norm that we pay for.
"""

import copy
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import ImageFilter
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.datasets.folder import default_loader

from spcl.augment.appearance import SIGMA_RANGE
from spcl.augment.views import MEAN, STD
from spcl.config.settings import Settings
from spcl.devices import autocast, choose_dtype
from spcl.models.convolutions import use_fast_convolutions
from spcl.models.encoder import Encoder
from spcl.training.trainer import should_compile


class ListedImages(Dataset):
    """Reads as ImageFolder does, but exactly the files that were packed."""

    def __init__(self, files: Sequence[Path], transform: Callable[[Any], Any]) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Any:
        return self.transform(default_loader(str(self.files[index])))


class Peer:
    """Query and key encoders, and their optimiser."""

    def __init__(self, settings: Settings, lr: float, device: torch.device) -> None:
        self.settings, self.device, self.dtype = settings, device, choose_dtype(settings.precision, device)
        self.query = Encoder(settings.backbone, settings.embedding_size)
        self.query.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.key = copy.deepcopy(self.query).requires_grad_(False)
        if should_compile(settings, device):
            self.query.compile()
            self.key.compile()
        weights = self.query.parameters()
        self.optimiser = torch.optim.SGD(weights, lr, settings.momentum, weight_decay=settings.weight_decay, fused=True)


class Bare(Peer):
    """It trains on ready tensors, with no data, augmentation, queue or momentum update."""

    def __init__(self, settings: Settings, steps: int, device: torch.device) -> None:
        super().__init__(settings, 1e-3, device)
        use_fast_convolutions(self.query)
        use_fast_convolutions(self.key)
        self.steps = steps
        shape = (settings.batch_size, 3, settings.image_size, settings.image_size)
        self.views = [torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last) for _ in range(2)]

    def train_epoch(self) -> None:
        for _ in range(self.steps):
            with autocast(self.device, self.dtype):
                loss = -(self.key(self.views[0]) * self.query(self.views[1])).sum(dim=1).mean()
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()


class TorchvisionMoco(Peer):
    def __init__(self, settings: Settings, files: Sequence[Path], device: torch.device) -> None:
        super().__init__(settings, settings.lr, device)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.images = ListedImages(files, self.prepare())
        self.use_workers(0)

    def prepare(self) -> Callable[[Any], Any]:
        """Set up the loss, and return the transform from a PIL image to its two views."""
        settings = self.settings
        self.queue = F.normalize(torch.randn(settings.queue_size, settings.embedding_size, device=self.device))
        jitter = transforms.ColorJitter(*[settings.jitter] * 3, settings.hue_jitter)
        view = transforms.Compose(
            [
                transforms.RandomResizedCrop(settings.image_size, (settings.crop_scale, 1)),
                transforms.RandomApply([jitter], settings.jitter_probability),
                transforms.RandomGrayscale(settings.grey_probability),
                transforms.RandomApply([_blur], settings.blur_probability),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )
        return lambda image: (view(image), view(image))

    def use_workers(self, count: int) -> None:
        self.loader: DataLoader = DataLoader(
            self.images,
            self.settings.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=count,
            pin_memory=self.device.type == "cuda",
            persistent_workers=count > 0,
            multiprocessing_context="fork" if count else None,
        )

    def update_key_encoder(self) -> None:
        with torch.no_grad():
            for slow, fast in zip(self.key.parameters(), self.query.parameters(), strict=True):
                slow.lerp_(fast, 1 - self.settings.key_momentum)

    def loss(self, queries: Tensor, keys: Tensor) -> Tensor:
        logits = torch.cat([(queries * keys).sum(dim=1, keepdim=True), queries @ self.queue.T], dim=1)
        self.queue = torch.cat([keys, self.queue])[: len(self.queue)]
        return F.cross_entropy(logits / self.settings.temperature, logits.new_zeros(len(logits), dtype=torch.long))

    def train_epoch(self, progress: float = 0) -> None:
        """`progress` is the share of the cosine schedule that is done."""
        self.optimiser.param_groups[0]["lr"] = self.settings.lr * (1 + math.cos(math.pi * progress)) / 2
        for views in self.loader:
            first, second = (
                view.to(self.device, non_blocking=True, memory_format=torch.channels_last) for view in views
            )
            self.update_key_encoder()
            with autocast(self.device, self.dtype):
                queries, keys = self.query(first), self.key(second)
            self.optimiser.zero_grad()
            self.scaler.scale(self.loss(queries, keys)).backward()
            self.scaler.step(self.optimiser)
            self.scaler.update()


class LightlyMoco(TorchvisionMoco):
    def prepare(self) -> Callable[[Any], Any]:
        from lightly.loss import NTXentLoss
        from lightly.transforms import MoCoV2Transform

        settings = self.settings
        bank = (settings.queue_size, settings.embedding_size)
        self.criterion: nn.Module = NTXentLoss(settings.temperature, memory_bank_size=bank).to(self.device)
        return MoCoV2Transform(
            input_size=settings.image_size,
            min_scale=settings.crop_scale,
            cj_prob=settings.jitter_probability,
            cj_bright=settings.jitter,
            cj_contrast=settings.jitter,
            cj_sat=settings.jitter,
            cj_hue=settings.hue_jitter,
            random_gray_scale=settings.grey_probability,
            gaussian_blur=settings.blur_probability,
        )

    def update_key_encoder(self) -> None:
        from lightly.models.utils import update_momentum

        update_momentum(self.query, self.key, self.settings.key_momentum)

    def loss(self, queries: Tensor, keys: Tensor) -> Tensor:
        return self.criterion(queries, keys)


def _blur(image: Any) -> Any:
    """Pillow's blur, as in MoCo's code. It is several times quicker than torchvision's."""
    return image.filter(ImageFilter.GaussianBlur(torch.empty(()).uniform_(*SIGMA_RANGE).item()))
