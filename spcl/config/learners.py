"""What planning knows of each learner. Its code is in spcl/training/learners/."""

from dataclasses import dataclass

MOCO = "spcl.training.learners.moco:Moco"
SIMCLR = "spcl.training.learners.pairs:SimCLR"
SUPCON = "spcl.training.learners.pairs:SupCon"
SUPERVISED = "spcl.training.learners.supervised:Supervised"
BYOL = "spcl.training.learners.byol:Byol"
DINO = "spcl.training.learners.dino:Dino"
TRANSFER = "spcl.training.learners.transfer:Transfer"
DISTIL = "spcl.training.learners.distil:Distil"


@dataclass(frozen=True)
class Traits:
    """The defaults are those of a learner that has no line in LEARNERS."""

    settings: tuple[str, ...] | None = None  # that it reads, besides those of all training. None is all of them
    passes: int = 6  # forward passes that an image costs an epoch. A backward pass counts two
    trained_views: int = 2  # of each image, that gradients flow through
    trains_head: bool = False  # whether it trains a classifier, which takes the place of `init`'s
    needs_init: bool = False
    from_init: str | None = None  # the module:class that takes its place when it starts from a given model
    has_batch_norm: bool = False  # in a head of its own, which unlike a given model's is not frozen
    has_prototypes: bool = False  # whether its own loss takes them, in its own embedding, as in the S-PCL paper
    own_views: bool = False  # whether it makes its own, of the kinds that the setting `views` names


LEARNERS = {
    MOCO: Traits(
        ("embedding_size", "temperature", "key_momentum", "queue_size"), passes=4, trained_views=1, has_prototypes=True
    ),
    SIMCLR: Traits(("embedding_size", "temperature")),
    SUPCON: Traits(("embedding_size", "temperature")),
    BYOL: Traits(("embedding_size", "key_momentum"), passes=8, has_batch_norm=True),
    DINO: Traits(("embedding_size", "key_momentum"), passes=8),
    SUPERVISED: Traits((), passes=3, trained_views=1, trains_head=True, from_init=TRANSFER),
    DISTIL: Traits((), passes=13, needs_init=True, own_views=True),
}
