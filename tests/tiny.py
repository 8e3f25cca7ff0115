"""A pack and a trainer small enough for a test to train in a moment."""

import numpy as np
import torch

from spcl.config.settings import Settings
from spcl.datasets.shapes import SHAPE_CLASSES
from spcl.files import write_json
from spcl.models.backbones import build_backbone
from spcl.models.checkpoints import save_checkpoint
from spcl.packs.batches import Batches
from spcl.packs.drawing import draw_shape
from spcl.packs.packed import Manifest, Pack, write_pack
from spcl.packs.splits import SET_ASIDE
from spcl.store.entries import BACKBONE, CLASSIFIER
from spcl.training.processes import Processes
from spcl.training.trainer import Trainer

RECIPE = {
    **{"backbone": "small", "embedding_size": 16, "image_size": 24, "stored_size": 32},
    **{"batch_size": 16, "batch_norm_groups": 2, "queue_size": 24, "key_momentum": 0.9},
    **{"clusters": [3, 5], "num_negative_prototypes": 3, "warmup_epochs": 1, "switch_epoch": 2},
    **{"precision": "fp32", "device": "cpu", "compile": False, "threads": 1, "gpus": 0},
}
ODD_RESNET = {"backbone": "resnet18", "image_size": 72}  # its maps are 36, 18, 9, 5 and 3 wide
VIT = {"backbone": "timm:test_vit", "patch_size": 8, "optimiser": "adamw", "lr": 1e-3, "lr_warmup_share": 0.3}


def packs(count=50, seed=0):
    """Photographs of three classes, and their masks."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    images, masks = zip(*(draw_shape(SHAPE_CLASSES[label], 32, random) for label in labels), strict=True)
    paths = [f"{number}.png" for number in range(count)]
    manifest = Manifest(list(SHAPE_CLASSES[:3]), paths, labels, random.integers(30, 60, (count, 2)))
    return {
        "images": Pack(manifest, np.stack(images).transpose(0, 3, 1, 2).copy()),
        "masks": Pack(manifest, np.stack(masks)[:, None]),
    }


def trainer(data=None, seed=0, budget=4, processes=None, phase="moco", tables=None, inputs=None, **keys):
    settings = Settings(**RECIPE | keys)
    device = torch.device(settings.device)
    batches = {name: Batches(pack, device) for name, pack in (data or packs()).items()}
    return Trainer(settings, seed, budget, batches, device, processes or Processes(), phase, tables or {}, inputs or {})


def any_trainer(phase, count=50, **keys):
    """With all that any phase may need. Every counterfactual has the classes 0, 1 and 2."""
    data, random = packs(count), np.random.default_rng(1)
    data["counterfactuals"] = packs(20, seed=1)["images"]
    tables = {"counterfactuals": np.tile([0, 1, 2], (20, 1)), "doubts": random.random(count)}
    return trainer(data, phase=phase, tables=tables, **keys)


def classifier(classes=1000, backbone="small"):
    """A network whose head passes for a trained one. A ResNet-18 is torchvision's, and is many times slower."""
    torch.manual_seed(0)
    network, width = build_backbone(backbone)
    network.fc = torch.nn.Linear(width, classes)
    torch.nn.init.normal_(network.fc.weight, std=0.3)
    return network.eval()


def finetuner(folder, phase="distil", **keys):
    """A trainer that starts from a small network with a head, which it keeps in `folder`."""
    if not (folder / BACKBONE).exists():
        torch.manual_seed(0)
        save_checkpoint(folder / BACKBONE, build_backbone("small")[0].state_dict(), {"backbone": "small"})
        save_checkpoint(folder / CLASSIFIER, {"weight": 5 * torch.randn(5, 128), "bias": torch.zeros(5)}, {})
        write_json(folder / SET_ASIDE, {"rows": [0, 1, 2, 3, 4], "groups": 5})
        write_pack(folder, packs()["images"].manifest, (3, 32, 32), packs()["images"].pixels)
    inputs = {"init": folder, "index": folder, "images": folder}
    return trainer(phase=phase, inputs=inputs, **{"optimiser": "soap", "lr": 1e-3, "batch_size": 8} | keys)


def train(trainer, *phases):
    for phase in phases:
        for _ in trainer.run_epoch(phase):
            pass
    return trainer


def assert_same_state(first, second):
    torch.testing.assert_close(first.objective.state_dict(), second.objective.state_dict(), rtol=0, atol=0)
    assert [row["loss"] for row in first.log] == [row["loss"] for row in second.log]


def assert_resumes_exactly(phase, keys, state):
    """Two epochs, with a new trainer before every step, against a straight run."""
    resumed = any_trainer(phase, **keys)
    while len(resumed.log) < 2:
        steps = resumed.run_epoch(phase)
        next(steps), next(steps, None)
        resumed.save(state)
        resumed = any_trainer(phase, **keys)
        resumed.load(state)
    assert_same_state(resumed, train(any_trainer(phase, **keys), phase, phase))


def first_step(trainer, phase="spcl"):
    """The losses, gradients, queue and running statistics after one step, on the CPU."""
    steps = trainer.run_epoch(phase)
    next(steps)
    epoch = next(steps)
    found = {name: weight.grad for name, weight in trainer.weights.items()} | {"losses": epoch.sums}
    found |= {name: buffer for name, buffer in trainer.learner.named_buffers() if buffer.is_floating_point()}
    return {name: tensor.cpu().contiguous() for name, tensor in found.items()}


def assert_same_step(found, expected, tolerance):
    """Each tensor as a whole, since rounding can flip a ReLU and so move single gradients far."""
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name] - tensor).norm() <= tolerance * tensor.norm() + 1e-6, name
