"""A backbone with MoCo v2's projection head, whose batch norm works in groups."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.config.backbones import Architecture
from spcl.models.pretrained import Pretrained
from spcl.models.stored import start_backbone

STATISTICS_KEPT_EACH_STEP = 0.9  # torch's default, whatever the number of groups


class Embedder(nn.Module):
    """Images (B, 3, H, W) to unit embeddings (B, D), float32."""

    def __init__(self, backbone: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self.head(self.backbone(images)).float(), dim=1)


class Encoder(Embedder):
    """It builds its own backbone and head. Each earlier head appends D more columns."""

    def __init__(self, backbone: str | Architecture, embedding_size: int, groups: int = 1) -> None:
        network, width = start_backbone(backbone)
        super().__init__(network, projection(width, embedding_size))
        self.embedding_size = embedding_size
        self.earlier_heads = nn.ModuleDict()
        normalise_in_groups(self.backbone, groups)

    def add_heads(self, layers: Sequence[int]) -> None:
        """Add a projection head on the pooled output of each of these ResNet stages."""
        for name in (f"layer{layer}" for layer in layers):
            norms = [part for part in self.backbone.get_submodule(name).modules() if isinstance(part, nn.BatchNorm2d)]
            self.earlier_heads[name] = projection(norms[-1].num_features, self.embedding_size)

    def forward(self, images: Tensor) -> Tensor:
        if not self.earlier_heads:
            return super().forward(images)
        maps, earlier = images, []
        for name, part in self.backbone.named_children():
            maps = part(maps)
            if name in self.earlier_heads:
                earlier.append(self.earlier_heads[name](maps.mean(dim=(2, 3))))
        return torch.cat([F.normalize(each.float(), dim=1) for each in (self.head(maps.flatten(1)), *earlier)], dim=1)


def projection(width: int, embedding_size: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, embedding_size))


def normalise_in_groups(network: nn.Module, groups: int) -> None:
    """Make every batch norm of an untrained `network` normalise `groups` parts of a batch separately."""
    if groups <= 1 or isinstance(network, Pretrained):
        return
    momentum = 1 - STATISTICS_KEPT_EACH_STEP ** (1 / groups)
    for parent in list(network.modules()):
        for name, norm in parent.named_children():
            if type(norm) is nn.BatchNorm2d and norm.affine:
                setattr(parent, name, GroupedBatchNorm(norm, groups))
            elif isinstance(norm, nn.BatchNorm2d):  # timm's have an activation inside, which must stay
                norm.momentum = momentum
                norm.forward = partial(_forward_in_groups, norm, groups)  # type: ignore[method-assign]


def _forward_in_groups(norm: nn.BatchNorm2d, groups: int, features: Tensor) -> Tensor:
    return torch.cat([type(norm).forward(norm, part) for part in features.chunk(groups if norm.training else 1)])


class GroupedBatchNorm(nn.BatchNorm2d):
    """In training, normalises `groups` equal parts of a batch separately, as MoCo does on that many GPUs."""

    def __init__(self, plain: nn.BatchNorm2d, groups: int) -> None:
        momentum = 1 - STATISTICS_KEPT_EACH_STEP ** (1 / groups)
        super().__init__(plain.num_features, plain.eps, momentum)
        self.load_state_dict(plain.state_dict())  # some networks start a block's last norm at zero
        self.groups = groups
        # (G, 1) each group's weight in the running statistics after a step
        self.shares = nn.Buffer(momentum * (1 - momentum) ** torch.arange(groups).flip(0)[:, None], persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        if torch.compiler.is_compiling():
            return self.all_at_once(features)
        state = (self.running_mean, self.running_var, self.weight, self.bias, True, self.momentum, self.eps)
        return torch.cat([F.batch_norm(part, *state) for part in features.chunk(self.groups)])  # type: ignore[arg-type]

    def all_at_once(self, features: Tensor) -> Tensor:
        """`forward` as plain reductions, which a compiler fuses into a few large kernels."""
        assert self.running_mean is not None and self.running_var is not None
        # Merging the batch and pixel axes makes inductor simplify nested indices for minutes in a ResNet's backward.
        grouped = features.permute(0, 2, 3, 1).unflatten(0, (self.groups, -1)).float()  # (G, B/G, H, W, C)
        variance, mean = torch.var_mean(grouped, dim=(1, 2, 3), keepdim=True, correction=0)
        with torch.no_grad():
            count = grouped.shape[1:4].numel()
            for running, found in ((self.running_mean, mean), (self.running_var, variance * (count / (count - 1)))):
                running.mul_(STATISTICS_KEPT_EACH_STEP).add_((self.shares * found.flatten(1)).sum(dim=0))
        normalised = (grouped - mean) * (torch.rsqrt(variance + self.eps) * self.weight) + self.bias
        return normalised.to(features.dtype).flatten(0, 1).permute(0, 3, 1, 2)
