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


class FinishedStudy:
    """A study of one folder: its training files for a peer, and its probe."""

    def __init__(self, name):
        self.plan = saved_plan(name)
        (dataset,) = self.plan.datasets.values()
        self.settings = dataset.settings
        self.device = claim_device(self.settings.device, self.settings.threads)
        views = (dataset.views(split, self.settings.pick(*VIEW_KEYS)) for split in ("train", "val"))
        self.train, self.val = (read_pack(self.plan.store / job.stage / job.key) for job in views)
        self.files = [Path(dataset.source.folder, path) for path in self.train.manifest.paths]

    def result(self, cell):
        return read_json(self.plan.folder / cell.result("linear"))

    def score(self, backbone):
        model, labelled = FrozenModel(backbone, Transform.of(vars(self.settings)), self.device), self.train.manifest
        probe = fit_logistic(model.features(self.train), labelled.labels, len(labelled.classes))
        return accuracies(predict(probe(model.features(self.val)), self.val.manifest))["top1"].value


if __name__ == "__main__":
    study, epochs = FinishedStudy(sys.argv[1]), int(sys.argv[2])
    cells = sorted(cell for cell in study.plan.cells if cell[1:3] == ("moco", epochs))
    theirs = []
    for cell in cells:
        torch.manual_seed(cell.seed)
        peer = TorchvisionMoco(study.settings, study.files, study.device)
        for epoch in range(epochs):
            peer.train_epoch(epoch / epochs)
        theirs.append(study.score(peer.query.backbone))
        print(f"torchvision, seed {cell.seed}: {theirs[-1]:.2f}", flush=True)
    ours = [study.result(cell)["metrics"]["top1"] for cell in cells]
    for who, scores in (("torchvision", theirs), ("spcl", ours)):
        print(who, estimate(dict(enumerate(map(Measurement, scores)))).text(), [round(score, 1) for score in scores])
