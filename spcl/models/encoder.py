"""A backbone with MoCo v2's projection head, whose batch norm works in groups."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.models.backbones import build_backbone

STATISTICS_KEPT_EACH_STEP = 0.9  # torch's default, whatever the number of groups


class Encoder(nn.Module):
    """Images (B, 3, H, W) to unit embeddings (B, D), float32.

    In training, each of `groups` equal parts of a batch is normalised apart, as on so many GPUs in MoCo.
    Eager code is fastest passing the parts through one by one. With `folded`, the batch passes whole and
    each batch norm splits it: the same numbers in fewer, larger kernels, which suits compiled code.
    """

    def __init__(self, backbone: str, embedding_size: int, groups: int = 1, folded: bool = False) -> None:
        super().__init__()
        self.backbone, width = build_backbone(backbone)
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(inplace=True), nn.Linear(width, embedding_size)
        )
        self.passes = 1 if folded else groups
        for parent in list(self.backbone.modules()):
            for name, norm in parent.named_children():
                if isinstance(norm, nn.BatchNorm2d):
                    norm.momentum = 1 - STATISTICS_KEPT_EACH_STEP ** (1 / groups)
                    if folded:
                        setattr(parent, name, GroupedBatchNorm(norm.num_features, norm.momentum, groups))

    def forward(self, images: Tensor) -> Tensor:
        parts = images.chunk(self.passes if self.training else 1)
        features = torch.cat([self.backbone(part) for part in parts])
        return F.normalize(self.head(features).float(), dim=1)


class GroupedBatchNorm(nn.BatchNorm2d):
    """Equals BatchNorm2d applied to each of `groups` parts of the batch in turn."""

    def __init__(self, channels: int, momentum: float, groups: int) -> None:
        super().__init__(channels, momentum=momentum)
        self.groups = groups
        self.kept = (1 - momentum) ** groups
        self.shares: Tensor  # (G,) what each group adds to the running statistics
        self.register_buffer(
            "shares", momentum * (1 - momentum) ** torch.arange(groups).flip(0), persistent=False
        )

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        assert self.running_mean is not None and self.running_var is not None
        grouped = (
            features.permute(0, 2, 3, 1).reshape(self.groups, -1, self.num_features).float()
        )  # (G, B/G·H·W, C)
        variance, mean = torch.var_mean(grouped, dim=1, keepdim=True, correction=0)  # (G, 1, C)
        with torch.no_grad():
            count, shares = grouped.shape[1], self.shares[:, None]
            self.running_mean.mul_(self.kept).add_((shares * mean[:, 0]).sum(0))
            self.running_var.mul_(self.kept).add_((shares * variance[:, 0]).sum(0) * (count / (count - 1)))
        normalised = (grouped - mean) * (torch.rsqrt(variance + self.eps) * self.weight) + self.bias
        batch, channels, height, width = features.shape
        return normalised.to(features.dtype).view(batch, height, width, channels).permute(0, 3, 1, 2)
