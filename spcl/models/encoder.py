"""A backbone with MoCo v2's projection head, whose batch norm works in groups."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models.backbones import build_backbone

STATISTICS_KEPT_EACH_STEP = 0.9  # torch's default, whatever the number of groups


class Encoder(nn.Module):
    """Images (B, 3, H, W) to unit embeddings (B, D), float32."""

    def __init__(self, backbone: str, embedding_size: int, groups: int = 1) -> None:
        super().__init__()
        self.backbone, width = build_backbone(backbone)
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, embedding_size))
        for parent in list(self.backbone.modules()):
            for name, norm in parent.named_children():
                if isinstance(norm, nn.BatchNorm2d) and groups > 1:
                    setattr(parent, name, GroupedBatchNorm(norm.num_features, groups))

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self.head(self.backbone(images)).float(), dim=1)


class GroupedBatchNorm(nn.BatchNorm2d):
    """In training, each of `groups` equal parts of a batch is normalised apart, as on so many GPUs in MoCo."""

    def __init__(self, channels: int, groups: int) -> None:
        momentum = 1 - STATISTICS_KEPT_EACH_STEP ** (1 / groups)
        super().__init__(channels, momentum=momentum)
        self.groups = groups
        self.shares: Tensor  # (G, 1) what each group leaves in the running statistics after a step
        self.register_buffer(
            "shares", momentum * (1 - momentum) ** torch.arange(groups).flip(0)[:, None], persistent=False
        )

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        if torch.compiler.is_compiling():
            return self.all_at_once(features)
        state = (self.running_mean, self.running_var, self.weight, self.bias, True, self.momentum, self.eps)
        return torch.cat([F.batch_norm(part, *state) for part in features.chunk(self.groups)])  # type: ignore[arg-type]

    def all_at_once(self, features: Tensor) -> Tensor:
        """The same numbers from plain reductions, which a compiler fuses into a few large kernels."""
        assert self.running_mean is not None and self.running_var is not None
        batch, channels, height, width = features.shape
        grouped = features.permute(0, 2, 3, 1).reshape(self.groups, -1, channels).float()  # (G, B/G·H·W, C)
        variance, mean = torch.var_mean(grouped, dim=1, keepdim=True, correction=0)  # (G, 1, C)
        with torch.no_grad():
            unbiased = variance * (grouped.shape[1] / (grouped.shape[1] - 1))
            for running, found in ((self.running_mean, mean), (self.running_var, unbiased)):
                running.mul_(STATISTICS_KEPT_EACH_STEP).add_((self.shares * found[:, 0]).sum(dim=0))
        normalised = (grouped - mean) * (torch.rsqrt(variance + self.eps) * self.weight) + self.bias
        return normalised.to(features.dtype).view(batch, height, width, channels).permute(0, 3, 1, 2)
