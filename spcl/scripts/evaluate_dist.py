"""Find the odd one out of a photograph and two syntheses of its texture, by the network's pooled features."""

from pathlib import PurePosixPath
from typing import Any

from torch import Tensor
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.evaluations.dist import FOLDERS, Dist
from spcl.files import write_csv
from spcl.packs.packed import Manifest, read_pack
from spcl.scoring.frozen_model import load_model
from spcl.scoring.leaks import find_test_leaks
from spcl.scoring.scores import Scores
from spcl.scoring.summary import summarise
from spcl.store.tasks import Task


def run(task: Task) -> dict[str, Any]:
    pack = read_pack(task.inputs["dist"])
    triplets, incomplete = find_triplets(pack.manifest)
    ranks = rank_photographs(load_model(task).features(pack)[triplets, :]).tolist()
    rows = [{"path": pack.manifest.paths[each[0]], "rank": rank} for each, rank in zip(triplets, ranks, strict=True)]
    leaks = find_test_leaks(task.inputs["dist"], task.inputs)
    scores = leaks.score(rows, lambda some: Scores.of(Dist().measure(some, {})))
    write_csv(task.out / "result.csv", rows)
    return summarise(task, scores, triplets=len(rows), incomplete=incomplete)


def find_triplets(manifest: Manifest) -> tuple[list[list[int]], int]:
    """The rows of the images that share a stem, in the order of FOLDERS, and how many stems lack one."""
    by_stem: dict[str, dict[str, int]] = {}
    for row, (path, label) in enumerate(zip(manifest.paths, manifest.labels, strict=True)):
        if (folder := manifest.classes[label]) in FOLDERS:
            rows = by_stem.setdefault(PurePosixPath(path).stem, {})
            if rows.setdefault(folder, row) != row:
                raise UserError(f"dist= has both {manifest.paths[rows[folder]]} and {path}. Keep one.")
    triplets = [[rows[name] for name in FOLDERS] for rows in by_stem.values() if len(rows) == len(FOLDERS)]
    if not triplets:
        raise UserError(f"No image of dist= has one name, apart from its suffix, in all of {', '.join(FOLDERS)}.")
    return triplets, len(by_stem) - len(triplets)


def rank_photographs(features: Tensor) -> Tensor:
    """(N,) from (N, 3, width): 1 where the first is the furthest from the other two. A tie counts against it."""
    centred = features.double() - features.double().mean(dim=2, keepdim=True)
    # The furthest image is the one that the most alike pair leaves out.
    others = F.cosine_similarity(centred.roll(1, dims=1), centred.roll(-1, dims=1), dim=2)
    return (others >= others[:, :1]).sum(dim=1)
