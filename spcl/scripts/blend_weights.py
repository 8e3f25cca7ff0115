"""Move the initial model's weights part of the way to the trained ones."""

import logging
import shutil
from typing import Any

from spcl.config.settings import AUTO
from spcl.models.history import HISTORY, THUMBNAILS
from spcl.models.pretrained import blend
from spcl.models.stored import save_network
from spcl.packs.packed import read_pack
from spcl.packs.splits import read_set_aside
from spcl.scoring.fidelity import HeldOut, choose_blend
from spcl.scoring.frozen_model import load_network, scoring_device
from spcl.store.entries import CLASSIFIER, read_record
from spcl.store.tasks import Task

log = logging.getLogger(__name__)


def run(task: Task) -> dict[str, Any]:
    device, folder = scoring_device(task), task.inputs["trained"]
    initial, trained = load_network(task.inputs["init"], device), load_network(folder, device)
    chosen = {"blend": task.settings["blend"]}
    if chosen["blend"] == AUTO:
        pack, aside = read_pack(task.inputs["images"]), read_set_aside(task.inputs["index"])
        held_out = HeldOut(pack, aside, initial, task.settings["image_size"], device)
        amount, loss = choose_blend(
            lambda amount: float(held_out.loss_of(blend(initial, trained, amount)).mean()), task.settings["max_loss"]
        )
        chosen = {"blend": amount, "expected_loss": loss, "has_head": held_out.has_head}
        chosen |= {"held_out": held_out.images, "held_out_groups": aside.groups}
        log.info(f"blend={amount:g} loses an estimated {loss:z.1f} points, on {held_out.images} held-out images")
    blended = blend(initial, trained, chosen["blend"])
    save_network(task.out, blended)
    for name in (CLASSIFIER, HISTORY, THUMBNAILS, "result.csv"):
        if (folder / name).exists():
            shutil.copyfile(folder / name, task.out / name)
    return read_record(folder)["summary"] | chosen
