"""What the training loop asks of a method's networks."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from spcl.augment.views import Views, normalise
from spcl.config.backbones import Architecture
from spcl.config.methods import Phase
from spcl.config.settings import Settings
from spcl.devices import autocast
from spcl.errors import UserError
from spcl.models.pretrained import Outputs, Pretrained
from spcl.objectives.prototypes import Prototypes
from spcl.packs.packed import Manifest
from spcl.packs.splits import read_set_aside
from spcl.randomness import derived_seed
from spcl.training.processes import Processes

Row = dict[str, Any]  # an epoch's line of the log


class Step(NamedTuple):
    """One whole batch and its random choices. Each process is given all of it, and works on its share."""

    rows: Tensor  # (B,) the images' rows in their pack
    pixels: Tensor  # uint8 rows of a pack, from which `Learner.see` makes views
    masks: Tensor | None  # (B, 1, S, S) uint8, for shape-focused or drawn views
    labels: Tensor  # (B, 3) the classes of shape, texture and background, which agree in a real image
    is_real: Tensor  # (B,) false for a counterfactual
    views: tuple[Tensor, ...]  # parameters (B, P) of each view
    shuffle: Tensor  # (B,) the order in which second views pass through the network
    ranks: tuple[Tensor, ...]  # for each clustering (K,), the order in which its prototypes become negatives
    silhouettes: Tensor | None = None  # (B, 1, S, S) in [0, 1], as they are clustered, if the loss predicts them
    drawings: Tensor | None = None  # (B,) the seeds of drawn views, if there are any


class Targets(NamedTuple):
    """The inputs of the loss that stay fixed for a whole epoch."""

    info_nce: bool
    clusterings: tuple[Prototypes, ...]  # each K in turn at the last layer, then at each earlier one
    weight: Tensor  # of the prototype terms


class Outcome(NamedTuple):
    loss: Tensor
    terms: Tensor  # (T,) whose means over the epoch go to `describe`
    keep: Tensor | None = None  # goes to `after_step`


class Seen(NamedTuple):
    """What the trained backbone made of one view of some of a step's images."""

    view: int
    which: Tensor | slice  # their places in the step
    pictures: Tensor  # (B, 3, H, W), normalised
    features: Tensor  # (B, width)
    maps: Tensor | None = None  # (B, C, h, w), before they were pooled, if a term needs them


class Learner(nn.Module):
    view_count: ClassVar[int] = 2
    has_prototype_term: ClassVar[bool] = False  # whether `forward` itself uses `Targets.clusterings`

    def __init__(
        self,
        phase: Phase,
        settings: Settings,
        classes: int,
        seed: int,
        dtype: torch.dtype,
        processes: Processes,
        inputs: Mapping[str, Path] = {},
    ) -> None:
        super().__init__()
        self.phase, self.settings, self.classes, self.dtype, self.processes = phase, settings, classes, dtype, processes
        self.groups = settings.batch_norm_groups // processes.count
        self.views = Views.of(vars(settings))
        self.inputs = inputs
        self.start = Architecture.of(vars(settings), inputs.get("init"))
        self.noted: dict[str, Tensor] = {}  # what the trained backbone has just given, if terms are added to the loss
        self.seen: list[Seen] = []  # in this step
        self.progress = 0.0  # the share of the run's steps that are done
        with seeded_weights(seed):
            self.build()
        if "init" in inputs and not isinstance(self.trained.get_submodule("backbone"), Pretrained):
            raise UserError(f"{type(self).__name__} ignores init=. Build its backbone by start_backbone(self.start).")

    def build(self) -> None:
        """Make the networks, and first the backbone from `self.start`, so that all methods start from the same one."""
        raise NotImplementedError

    @property
    def trained(self) -> nn.Module:
        """The network that the optimiser trains. It has a `backbone`."""
        raise NotImplementedError

    def forward(self, step: Step, targets: Targets) -> Outcome:
        raise NotImplementedError

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        """The log's columns for an epoch's mean `terms`, with `collapsed` among them."""
        raise NotImplementedError

    def rows(self, manifest: Manifest) -> np.ndarray:
        """The real images that it trains on. Fine-tuning holds some out, to measure what it costs."""
        rows = manifest.labelled_rows if self.phase.labels else np.arange(len(manifest))
        return np.setdiff1d(rows, read_set_aside(self.inputs["index"]).rows) if "init" in self.inputs else rows

    def shuffled_rows(self, manifest: Manifest, rng: np.random.Generator) -> np.ndarray:
        """An epoch's order."""
        return rng.permutation(self.rows(manifest))

    def before_step(self) -> None:
        pass

    def after_step(self, keep: Tensor | None) -> None:
        pass

    def inherit(self, state: Mapping[str, Tensor]) -> None:
        """Load an earlier phase's state. Parts that it lacks keep their initial weights."""
        self.load_state_dict({**self.state_dict(), **state})

    def classifier(self) -> dict[str, Tensor] | None:
        """The `weight` and `bias` from features to classes, if the method trains them."""
        return None

    def see(self, network: nn.Module, step: Step, view: int, which: Tensor | slice) -> Tensor:
        """The network's output for one view of some of a step's images."""
        return self.show(network, self.pictures(step, view, which), view, which)

    def pictures(self, step: Step, view: int, which: Tensor | slice) -> Tensor:
        masks = None if step.masks is None else step.masks[which]
        drawings = step.drawings[which] if step.drawings is not None and view == 0 else None
        return self.views.make(step.pixels[which], step.views[view][which], masks, drawings)

    def show(self, network: nn.Module, pictures: Tensor, view: int, which: Tensor | slice) -> Tensor:
        with autocast(pictures.device, self.dtype):
            output = network(pictures)
        if self.noted:
            self.seen.append(Seen(view, which, pictures, **self.noted))
            self.noted.clear()
        return output

    def learn_from(self, images: Tensor, which: slice) -> Outputs:
        """As `see`, for a learner that makes its own views, in [0, 1], and has a given model for a backbone."""
        found = self.outputs(self.trained.get_submodule("backbone"), images)
        self.seen.append(Seen(0, which, normalise(images), found.features, found.maps))
        return found

    def outputs(self, network: Any, images: Tensor) -> Outputs:
        return outputs_of(network, self.dtype, images)


def outputs_of(network: Pretrained, dtype: torch.dtype, images: Tensor) -> Outputs:
    """In float32, for `images` in [0, 1]."""
    with autocast(images.device, dtype):
        maps, features, logits = network.outputs(normalise(images))
    return Outputs(maps.float(), features.float(), None if logits is None else logits.float())


@contextmanager
def seeded_weights(seed: int, part: str = "weights") -> Iterator[None]:
    """Networks that are built within this get the same initial weights under the same seed."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(derived_seed(seed, part))
        yield


def find_learner(phase: Phase, has_init: bool) -> type[Learner]:
    return pkgutil.resolve_name((has_init and phase.traits.from_init) or phase.learner)
