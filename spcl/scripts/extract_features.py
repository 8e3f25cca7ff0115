"""Pass a split's images through a frozen network, once for all the evaluations that read its features."""

import numpy as np

from spcl.models.history import read_history
from spcl.models.pretrained import OwnHead
from spcl.packs.originals import open_originals
from spcl.packs.packed import Pack, read_manifest, read_pack
from spcl.packs.transform import Transform
from spcl.scoring.frozen_model import LOGITS, load_model
from spcl.store.tasks import Task


def run(task: Task) -> None:
    if task.settings.get("with_logits"):
        _with_logits(task)
        return
    model = load_model(task)
    for split in sorted({"train", "val"} & set(task.inputs)):
        pack = _from_files(task) if split == "train" and "index" in task.inputs else read_pack(task.inputs[split])
        np.save(task.out / f"{split}.npy", model.features(pack).cpu().numpy())


def _with_logits(task: Task) -> None:
    """One pass serves the probe and the model's own head."""
    model, classes = load_model(task, with_own_head=True), len(read_history(task.inputs["encoder"]).classes)
    assert isinstance(model.backbone, OwnHead)
    model.backbone.with_features = True
    both = model.features(read_pack(task.inputs["val"])).cpu().numpy()
    np.save(task.out / "val.npy", both[:, :-classes])
    np.save(task.out / LOGITS, both[:, -classes:])


def _from_files(task: Task) -> Pack:
    views = open_originals(task, "train").views(Transform.of(task.settings))
    return Pack(read_manifest(task.inputs["train"]), views)
