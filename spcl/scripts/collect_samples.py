"""Gather a few pictures and facts of a data set, so that a study's folder alone is enough for its report."""

from typing import Any

import numpy as np

from spcl.datasets.paintings import STYLE_ROLE
from spcl.datasets.test_sets import TEST_ROLE
from spcl.evaluations.base import answers_by_set, showing_errors
from spcl.evaluations.measures import Prediction
from spcl.files import read_csv
from spcl.images.decode import read_image, resize
from spcl.packs.packed import read_manifest, read_pack, styled_packs
from spcl.packs.thumbnails import pick_rows, thumbnails
from spcl.randomness import generator
from spcl.store.entries import read_record
from spcl.store.tasks import Task

SHOWN = 10


def run(task: Task) -> dict[str, Any]:
    collectors = {"images": _images, "silhouettes": _silhouettes, "views": _views, "styles": _styles}
    collectors |= {"training_views": _training_views, "changes": _changes}
    return collectors[task.settings["of"]](task)


def _images(task: Task) -> dict[str, Any]:
    if "val" in task.inputs:  # a mistyped name should not wait for training to end
        pick_rows(read_manifest(task.inputs["val"]), 1, task.settings["smoothgrad_images"])
    return read_record(task.inputs["index"])["summary"]


def _silhouettes(task: Task) -> dict[str, Any]:
    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    rows = pick_rows(train.manifest, SHOWN)
    np.savez_compressed(task.out / "result.npz", images=thumbnails(train, rows), masks=thumbnails(masks, rows))
    return read_record(task.inputs["masks"])["summary"] | {"shown_classes": train.manifest.classes_of(rows)}


def _views(task: Task) -> dict[str, Any]:
    """Each image's plain view, and the same one made shape-focused."""
    import torch  # takes seconds, which the other samples need not spend

    from spcl.augment.crops import as_uint8
    from spcl.augment.views import Views

    train, masks = read_pack(task.inputs["train"]), read_pack(task.inputs["masks"])
    views = Views.of({**task.settings, "flip": False})
    rows = pick_rows(train.manifest, SHOWN)
    rng = generator(0, "sample views")
    plain = views.draw(train.manifest.sizes[rows], train.shapes[rows], rng)
    pixels, covers = torch.from_numpy(train.pixels[rows]), torch.from_numpy(masks.pixels[rows])
    made: dict[str, Any] = {
        name: as_uint8(255 * views.pictures(pixels, torch.from_numpy(parameters), covers))
        for name, parameters in (("plain", plain), ("focused", views.add_background(plain, rng)))
    }
    np.savez_compressed(task.out / "result.npz", images=thumbnails(train, rows), **made)
    return {"shown_classes": train.manifest.classes_of(rows)}


def _styles(task: Task) -> dict[str, Any]:
    val = read_pack(task.inputs["val"])
    styled = styled_packs(task.inputs)
    rows = pick_rows(val.manifest, task.settings["smoothgrad_count"], task.settings["smoothgrad_images"])
    images = np.stack([thumbnails(pack, rows) for pack in (val, *styled.values())])
    paintings = [resize(read_image(task.inputs[STYLE_ROLE + name] / "painting.png"), 128, 128) for name in styled]
    np.savez_compressed(task.out / "result.npz", images=images, paintings=np.stack(paintings))
    return {"styles": list(styled), "shown_classes": val.manifest.classes_of(rows)}


def _training_views(task: Task) -> dict[str, Any]:
    """What the learner shows its network in the first step of training. The job has that training's settings."""
    import torch

    from spcl.augment.crops import as_uint8
    from spcl.augment.views import MEAN, STD
    from spcl.devices import claim_device
    from spcl.training.learners.base import Targets
    from spcl.training.processes import Processes
    from spcl.training.segment import build_trainer

    trainer = build_trainer(task, claim_device(task.options["device"], task.options["threads"]), Processes())
    learner, train = trainer.learner, read_pack(task.inputs["images"])
    trainer.objective.backbone.register_forward_hook(lambda _, inputs, output: learner.noted.update(features=output))
    step = next(trainer.feed.steps(learner.phase, 1, (), 0, None))
    with torch.no_grad():
        learner(step, Targets(True, (), torch.ones(())))
    places = torch.cat([torch.arange(len(step.rows), device=trainer.device)[each.which] for each in learner.seen])
    rows = step.rows[places].cpu().numpy()
    pictures = torch.cat([each.pictures for each in learner.seen]).float().cpu()
    chosen = places.cpu().numpy().argsort(kind="stable")[:SHOWN]  # the views of one image go side by side
    seen = pictures[chosen] * torch.tensor(STD)[:, None, None] + torch.tensor(MEAN)[:, None, None]
    np.savez_compressed(task.out / "result.npz", images=thumbnails(train, rows[chosen]), seen=as_uint8(255 * seen))
    return {"shown_classes": train.manifest.classes_of(rows[chosen])}


def _changes(task: Task) -> dict[str, Any]:
    """For each set, some images that only the second model gets right, and some that only the first does."""
    sets: dict[str, list[tuple[Prediction, Prediction]]] = {}
    for evaluation in (name for name in showing_errors() if f"after_{name}" in task.inputs):
        files = (task.inputs[f"{side}_{evaluation}"] / "result.csv" for side in ("before", "after"))
        before, after = (answers_by_set(read_csv(file)) for file in files)
        for name in (name for name in after if name in before):
            if [row["path"] for row in before[name]] == [row["path"] for row in after[name]]:
                sets.setdefault(name, list(zip(before[name], after[name], strict=True)))
    groups, arrays = [], []
    for name, pairs in sets.items():
        pack = read_pack(task.inputs[TEST_ROLE + name])
        gains = np.array([(new["rank"] == "1") - (old["rank"] == "1") for old, new in pairs])
        order = pick_rows(pack.manifest, len(pack))
        for change, gain in (("fixed", 1), ("broken", -1)):
            rows = order[gains[order] == gain]
            shown = [(old["label"], old["prediction"], new["prediction"]) for old, new in (pairs[at] for at in rows)]
            groups.append({"set": name, "change": change, "count": len(rows), "images": len(pairs)})
            groups[-1]["shown"] = shown[:SHOWN]
            arrays.append(thumbnails(pack, rows[:SHOWN]))
    np.savez_compressed(task.out / "result.npz", *arrays)
    return {"groups": groups}
