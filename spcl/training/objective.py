"""A learner's loss, with the terms that its phase and the settings add to it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from spcl.errors import UserError
from spcl.models.checkpoints import under
from spcl.models.encoder import Embedder
from spcl.objectives.edges import EDGE_NUMBERS
from spcl.training.learners.base import Learner, Outcome, Row, Step, Targets, seeded_weights
from spcl.training.terms import CONCENTRATION, ColourTerm, MaskTerm, PrototypeTerm, describe_pulls


class Objective(nn.Module):
    def __init__(self, learner: Learner, seed: int) -> None:
        super().__init__()
        self.learner, settings, phase = learner, learner.settings, learner.phase
        by_default = "network" if learner.has_prototype_term else "edges"
        embedding = by_default if settings.shape_embedding == "auto" else settings.shape_embedding
        self.embeds_edges = phase.shape_prototypes and embedding == "edges"
        has_own_head = phase.prototypes and (self.embeds_edges or not learner.has_prototype_term)
        has_masks = phase.shape_prototypes and settings.mask_weight
        self.prototypes: PrototypeTerm | None = None
        self.masks: MaskTerm | None = None
        self.colour: ColourTerm | None = None
        if not (has_own_head or has_masks or settings.colour_weight):
            return
        shapes = self._watch_backbone(with_maps=bool(has_masks))
        width = shapes["features"][1]
        # Each head has its own draws, so that a warm-up without the shape term is the same run.
        if has_own_head:
            size = EDGE_NUMBERS if self.embeds_edges else settings.embedding_size
            with seeded_weights(seed, "prototype head"):
                self.prototypes = PrototypeTerm(width, size, settings.num_negative_prototypes)
        with seeded_weights(seed, "mask head"):
            self.masks = MaskTerm(shapes["maps"][1]) if has_masks else None
        with seeded_weights(seed, "colour head"):
            self.colour = ColourTerm(width, learner.processes) if settings.colour_weight else None

    @property
    def backbone(self) -> nn.Module:
        return self.learner.trained.get_submodule("backbone")

    @property
    def weights(self) -> dict[str, nn.Parameter]:
        """All that the optimiser trains."""
        terms = {name: each for name, each in self.named_parameters() if not name.startswith("learner.")}
        return {name: each for name, each in self.learner.trained.named_parameters() if each.requires_grad} | terms

    @property
    def embedder(self) -> nn.Module | None:
        """The network that embeds what is clustered, or None for the silhouettes' edges."""
        if self.prototypes is None:
            return self.learner.get_submodule("key_encoder")
        return None if self.embeds_edges else Embedder(self.backbone, self.prototypes.head)

    @property
    def concentration(self) -> float:
        return CONCENTRATION if self.prototypes else self.learner.settings.temperature

    def forward(self, step: Step, targets: Targets) -> Outcome:
        """The terms are the learner's, one for each clustering, the masks' and the colours'."""
        settings = self.learner.settings
        pulls, masks = (self.prototypes, self.masks) if targets.clusterings else (None, None)
        own = (step._replace(ranks=()), targets._replace(clusterings=())) if pulls else (step, targets)
        loss, terms, keep = self.learner(*own)
        seen, self.learner.seen = self.learner.seen, []
        self.learner.noted.clear()
        if (pulls or masks or self.colour) and not seen:
            raise UserError(f"{type(self.learner).__name__} must run its backbone by self.see, to take added terms.")
        added: list[tuple[Tensor | float, Tensor]] = [(targets.weight, pulls(seen, step, targets))] if pulls else []
        added += [(targets.weight * settings.mask_weight, masks(seen, step, targets)[None])] if masks else []
        added += [(settings.colour_weight, self.colour(seen)[None])] if self.colour else []
        for weight, found in added:
            loss, terms = loss + weight * found.mean(), torch.cat([terms, found.detach()])
        return Outcome(loss, terms, keep)

    def describe(self, terms: Sequence[float], row: Row, earlier: Sequence[Row], budget: int) -> Row:
        own, added, settings = list(terms), {}, self.learner.settings
        if self.colour:
            added["colour_loss"] = own.pop()
        if self.masks and "clustered" in row:
            added["mask_loss"] = own.pop()
        if self.prototypes and "clustered" in row:
            added |= describe_pulls([own.pop() for _ in settings.clusters][::-1], settings)
        return self.learner.describe(own, row, earlier, budget) | added

    def inherit(self, state: Mapping[str, Tensor]) -> None:
        """A term that an earlier phase lacked keeps its initial weights."""
        self.learner.inherit(under("learner.", state))
        own = {name: state[name] for name in self.state_dict() if name in state and not name.startswith("learner.")}
        self.load_state_dict(own, strict=False)

    def _watch_backbone(self, with_maps: bool) -> dict[str, torch.Size]:
        """Have the learner note the backbone's features, and its last maps, in training. Returns their shapes."""
        noted, side = self.learner.noted, self.learner.settings.image_size

        def note(name: str, tensor: Tensor) -> None:
            if torch.is_grad_enabled():
                noted[name] = tensor

        self.backbone.register_forward_hook(lambda _, inputs, features: note("features", features))
        pools = [module for module in self.backbone.modules() if isinstance(module, nn.AdaptiveAvgPool2d)]
        if with_maps and pools:
            pools[-1].register_forward_pre_hook(lambda _, inputs: note("maps", inputs[0]))
        self.backbone.eval()(torch.zeros(1, 3, side, side))
        self.backbone.train()
        shapes = {name: noted.pop(name).shape for name in list(noted)}
        if with_maps and "maps" not in shapes:
            raise UserError("mask_weight needs a backbone that ends by pooling its feature maps. Set mask_weight=0.")
        return shapes
