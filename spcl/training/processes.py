"""The processes that share one training job. With one process, each collective operation is a no-op."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    on_host: Any = None  # a gloo group, so that agreeing on a flag never waits for a GPU

    @classmethod
    def join(cls, device: torch.device) -> "Processes":
        """Join the process group that torchrun started."""
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        return cls(dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, total: int) -> slice:
        """This process's part of `total` rows, a multiple of the number of processes."""
        each = total // self.count
        return slice(self.rank * each, (self.rank + 1) * each)

    def gather(self, rows: Tensor) -> Tensor:
        """Every process's equally many `rows`, in order of rank."""
        if self.count == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.count)]
        dist.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    def gather_with_gradient(self, rows: Tensor) -> Tensor:
        """`gather`, for a loss that every process computes whole. Each passes back the gradient of its own rows,
        times the number of processes, so that averaging the weights' gradients sums the parts."""
        if self.count == 1:
            return rows
        parts = list(self.gather(rows.detach()).chunk(self.count))
        parts[self.rank] = rows.detach() + self.count * (rows - rows.detach())
        return torch.cat(parts)

    def average_(self, tensor: Tensor) -> None:
        if self.count > 1:
            dist.all_reduce(tensor)
            tensor /= self.count

    def broadcast_(self, tensor: Tensor) -> None:
        if self.count > 1:
            dist.broadcast(tensor, 0)

    def any(self, *flags: bool) -> list[bool]:
        """Whether each flag is set in any process."""
        if self.count == 1:
            return list(flags)
        votes = torch.tensor(flags, dtype=torch.int32)
        dist.all_reduce(votes, group=self.on_host)
        return (votes > 0).tolist()
