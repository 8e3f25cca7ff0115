"""A `torch.nn.Module` that exists only in this process. Its code cannot be stored, so jobs borrow it by name."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from torch import nn

from spcl.augment.views import MEAN, STD
from spcl.config.init import MODULE, LoadOptions
from spcl.models.class_names import assume_names, find_names
from spcl.models.history import History
from spcl.models.model import Model
from spcl.models.pretrained import NetworkConfig, Pretrained

_lent: dict[str, tuple[nn.Module, bool]] = {}


@contextmanager
def lend(module: nn.Module, name: str, may_classify: bool) -> Iterator[str]:
    """Yield a MODEL argument for a copy. It is new each time, so that no stored score is taken for the module's."""
    argument = f"{MODULE}{name}#{uuid.uuid4().hex}"
    _lent[argument] = copy.deepcopy(module).cpu().float(), may_classify
    try:
        yield argument
    finally:
        del _lent[argument]


def build(config: NetworkConfig) -> Pretrained:
    return Pretrained(_lent[config["backbone"]][0], config)


def read(name: str, options: LoadOptions) -> Model:
    """Its outputs are logits if something names them, and else features."""
    module, may_classify = _lent[MODULE + name]
    config: NetworkConfig = {"backbone": MODULE + name, "mean": options.mean or MEAN, "std": options.std or STD}
    model = Model(name.rpartition("#")[0], "took the module as it is", config, {})
    logits = model.count_logits(options.image_size)
    # timm and transformers keep a head's names in `pretrained_cfg` and in `config`.
    own = vars(module) | getattr(module, "pretrained_cfg", {})
    own["id2label"] = own.get("id2label") or getattr(getattr(module, "config", None), "id2label", None)
    classes = (options.classes or find_names(own, logits) or assume_names(logits)) if may_classify else []
    return replace(model, config={**config, "classifies": bool(classes)}, history=History(classes))
