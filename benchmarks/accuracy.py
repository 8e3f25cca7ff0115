"""Does the fast path learn what MoCo on PIL images does?

    python -m benchmarks.accuracy STUDY EPOCHS

Trains the benchmark's `torchvision` MoCo, which shares no data, augmentation or loop code with spcl,
under each seed of a finished study's `moco` cells, and scores both by the same probe.
"""

import sys
from pathlib import Path

import torch

from spcl.commands.bench.peers import TorchvisionMoco
from spcl.config.groups import VIEW_KEYS
from spcl.devices import claim_device
from spcl.evaluations.measures import Measurement, accuracies
from spcl.files import read_json
from spcl.packs.packed import read_pack
from spcl.packs.transform import Transform
from spcl.report.estimates import estimate
from spcl.runner.study_state import saved_plan
from spcl.scoring.frozen_model import FrozenModel
from spcl.scoring.linear import fit_logistic
from spcl.scoring.predictions import predict

if __name__ == "__main__":
    plan = saved_plan(sys.argv[1])
    epochs = int(sys.argv[2])
    ((name, dataset),) = plan.datasets.items()
    settings = dataset.settings
    device = claim_device(settings.device, settings.threads)
    views = (dataset.views(split, settings.pick(*VIEW_KEYS)) for split in ("train", "val"))
    train, val = (read_pack(plan.store / job.stage / job.key) for job in views)
    cells = sorted(cell for cell in plan.cells if cell[1:3] == ("moco", epochs))
    theirs = []
    for cell in cells:
        torch.manual_seed(cell.seed)
        peer = TorchvisionMoco(settings, [Path(dataset.source.folder, path) for path in train.manifest.paths], device)
        for epoch in range(epochs):
            peer.train_epoch(epoch / epochs)
        model = FrozenModel(peer.query.backbone, Transform.of(vars(settings)), device)
        probe = fit_logistic(model.features(train), train.manifest.labels, len(train.manifest.classes))
        theirs.append(accuracies(predict(probe(model.features(val)), val.manifest))["top1"].value)
        print(f"torchvision, seed {cell.seed}: {theirs[-1]:.2f}", flush=True)
    ours = [read_json(plan.folder / cell.result("linear"))["metrics"]["top1"] for cell in cells]
    for who, scores in (("torchvision", theirs), ("spcl", ours)):
        print(who, estimate(dict(enumerate(map(Measurement, scores)))).text(), [round(score, 1) for score in scores])
