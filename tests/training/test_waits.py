"""Every learner's step on the `meta` device, which stands in for a GPU: what would wait for the host, or fail there."""

import sys

import pytest
import tiny
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from spcl.config.learners import LEARNERS
from spcl.config.methods import phase_of
from spcl.paths import PACKAGE
from spcl.training.learners.base import Targets

aten = torch.ops.aten
# These ask the device for a size, or for a status.
WAITING = (aten.nonzero, aten.masked_select, aten.bincount, aten._unique2, aten._linalg_eigh, aten._linalg_svd)
INDEXING = (aten.index, aten.index_put_, aten.index_put)
# The known waits, by function. docs/speed.md states them.
SOAP = {"_renew_basis"}
TEXTURES = {"_draw", "tile", "remove_grain", "_power"}
STYLE_TRANSFER = {"Retexture.paint", "Features.forward"}
ALL_TERMS = {"mask_weight": 1.0, "colour_weight": 1.0}
FROM_NOTHING = {
    "spcl": ({}, set()),
    "moco-shapeaug-drawn": ({"optimiser": "lars"}, set()),
    "simclr-shape": ({"optimiser": "soap", **ALL_TERMS}, SOAP),
    "supcon-background": ({"optimiser": "adam"}, set()),
    "supervised-counterfactual": ({}, set()),
    "byol-shape": ({"optimiser": "adamw"}, set()),
    "dino": ({}, set()),
}
FROM_A_MODEL = [
    ("distil", {"views": ("drawn",)}, set()),
    ("distil", {}, TEXTURES | STYLE_TRANSFER),
    ("supervised", {}, set()),
    ("supervised-drawn", {"batch_size": 16}, TEXTURES),
]


def caller():
    """The innermost function of spcl."""
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith(str(PACKAGE)):
        frame = frame.f_back
    return frame.f_code.co_qualname if frame else "the test"


class Waits(TorchDispatchMode):
    """Notes each wait. A meta tensor has no values, so whatever is read from one is zero."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.overloadpacket
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor)]
        is_on_device = any(each.is_meta for each in tensors)
        if name is aten._to_copy and (target := kwargs.get("device", args[0].device)) != args[0].device:
            self.found.add(caller())  # either way, since an upload from unpinned memory waits too
            return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype, device=target)
        if is_on_device and name is aten._local_scalar_dense:
            self.found.add(caller())
            return 0
        is_mixed = is_on_device and any(not each.is_meta and each.ndim for each in tensors)
        assert not is_mixed or name in (*INDEXING, aten.copy_), f"{function} mixes a CPU tensor in"
        by_mask = name in INDEXING and any(each is not None and each.dtype == torch.bool for each in args[1])
        if is_mixed or (is_on_device and (name in WAITING or by_mask)):
            self.found.add(caller())
        return function(*args, **kwargs)


class Literals(TorchFunctionMode):
    """A tensor that is made from Python's numbers is uploaded, which on `meta` dispatches nothing."""

    def __init__(self, found):
        super().__init__()
        self.found = found

    def __torch_function__(self, function, types, args=(), kwargs=None):
        made = function(*args, **kwargs or {})
        if function in (torch.tensor, torch.as_tensor, Tensor.new_tensor) and made.is_meta:
            self.found.add(caller())
        return made


def waits_of(run):
    with Waits() as waits, Literals(waits.found):
        run()
    return waits.found


def waits_of_a_step(build, phase):
    """The batch comes from a twin on the CPU."""
    twin, trainer = build(device="cpu"), build(device="meta")
    epoch = next(twin.run_epoch(phase))
    inputs = next(twin.steps(epoch)), Targets(True, epoch.clusterings, torch.ones(()))
    step, targets = tree_map_only(Tensor, lambda each: each.to("meta"), inputs)
    return waits_of(lambda: trainer.take_step(step, targets, epoch))


@pytest.fixture(autouse=True)
def meta_as_a_device(monkeypatch):
    """torch has neither autocast nor a fused SGD for it."""
    autocast, sgd = torch.autocast, torch.optim.SGD
    monkeypatch.setattr("spcl.training.learners.base.autocast", lambda *_: autocast("cpu", enabled=False))
    monkeypatch.setattr("spcl.styles.retexture.autocast", lambda *_: autocast("cpu", enabled=False))
    monkeypatch.setattr(torch.optim, "SGD", lambda *args, fused, **keys: sgd(*args, **keys))


@pytest.mark.parametrize("phase", FROM_NOTHING)
def test_a_step_has_only_the_known_waits(phase):
    keys, known = FROM_NOTHING[phase]
    assert waits_of_a_step(lambda device: tiny.any_trainer(phase, 16, device=device, **keys), phase) == known


@pytest.mark.parametrize(("phase", "keys", "known"), FROM_A_MODEL)
def test_a_step_of_fine_tuning_has_only_the_known_waits(phase, keys, known, tmp_path):
    keys = keys | {"optimiser": "sgd"}
    assert waits_of_a_step(lambda device: tiny.finetuner(tmp_path, phase, device=device, **keys), phase) == known


def test_every_learner_is_among_them():
    assert {phase_of(name).learner for name in [*FROM_NOTHING, "distil"]} == set(LEARNERS)


def test_waits_and_mixed_devices_are_noticed():
    numbers = torch.ones(3, device="meta")
    for wait in (numbers.cpu, numbers.tolist, numbers[0].item, lambda: numbers.new_tensor([1.0])):
        assert waits_of(wait)
    assert waits_of(lambda: torch.ones(3).to(numbers)) and waits_of(lambda: numbers[torch.arange(2)])
    assert not waits_of(lambda: numbers * torch.tensor(2.0))
    with pytest.raises(AssertionError, match="mixes a CPU tensor"):
        waits_of(lambda: numbers @ torch.ones(3))
