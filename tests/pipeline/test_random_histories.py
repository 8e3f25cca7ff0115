"""Whatever a user does to a study, short of deleting a result, every finished result stays under results/."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from miniatures import picture, save, write_photos
from studies import SMALL, files_in, run_here, spcl

from spcl.errors import UserError
from spcl.files import read_json

BASE = (*SMALL, "methods=moco", "epochs=1", "evaluations=knn")
CHANGES = ("lr=0.01", "lr=0.02", "seeds=1", "knn_neighbours=3", "evaluations=linear", "methods=random", "threads=2")
STEPS = 14


def finished_results():
    """Each as its place in a study and all its files' bytes, wherever under results/ it lies."""
    found = set()
    for file in Path("results").rglob("*.json"):
        start = next((n for n, part in enumerate(file.parts) if part in ("cells", "data")), None)
        if start and ".jobs" not in file.parts:
            files = sorted((each.name, each.read_bytes()) for each in file.parent.glob(f"{file.stem}.*"))
            found.add((file.parts[start:], tuple(files)))
    return found


class User:
    def __init__(self, seed):
        self.random, self.study, self.moves = random.Random(seed), "quick", 0
        self.folders = [write_photos(Path(name, "images"), train=4 + n, val=1) for n, name in enumerate(("a", "b"))]

    def run(self, *more):
        folder, changes = self.random.choice(self.folders), self.random.sample(CHANGES, self.random.randint(0, 2))
        run_here(*BASE, f"study={self.study}", f"images={folder}", *changes, *more)

    def target(self):
        results = sorted(Path("results", self.study).glob("cells/*/*/*/*/*.json"))
        return self.random.choice(results or [Path("results", self.study, "cells/images/moco/e1/seed0/knn.json")])

    def name_a_path(self):
        with suppress(UserError):  # its folder may have been moved
            change, targets = self.random.choice(CHANGES), [str(self.target())]
            run_here(change, targets=targets, forced=targets if self.random.random() < 0.3 else ())

    def retrain(self):
        target = self.target()
        with suppress(UserError):
            run_here(targets=[str(target)], retrain=[str(target.parent)])

    def edit_images(self):
        split = self.random.choice(("train", "val"))
        save(picture(0, (self.random.randrange(999),))[0], self.random.choice(self.folders) / split / "cat/0.png")
        self.run()

    def slip(self):
        before, folder = files_in(Path("results"), leaving_out=(".jobs",)), self.random.choice(self.folders)
        (folder / "train/cat/empty.jpg").touch()
        with pytest.raises(UserError, match="empty file"):
            self.run(f"images={folder}")
        (folder / "train/cat/empty.jpg").unlink()
        assert files_in(Path("results"), leaving_out=(".jobs",)) == before

    def move_images(self):
        self.moves, which = self.moves + 1, self.random.randrange(2)
        self.folders[which] = self.folders[which].rename(f"moved{self.moves}")
        self.run(f"images={self.folders[which]}")

    def move_study(self):
        self.study = Path("results", self.study).rename(f"results/{self.study}x").name

    def clean(self):
        results = [path for path in Path("results").rglob("training.json") if ".jobs" not in path.parts]
        trained = [read_json(path)["provenance"]["entry"] for path in results]
        stored = [entry for entry in trained if Path("store", entry).exists()]
        Path("store").mkdir(exist_ok=True)
        spcl("clean", "--delete")
        assert all(Path("store", entry).exists() for entry in stored)

    def purge_store(self):
        shutil.rmtree("store", ignore_errors=True)


@pytest.mark.parametrize("seed", range(4))
def test_every_finished_result_stays_byte_for_byte(seed, working_folder):
    user = User(seed)
    user.run()
    steps = [user.run, user.run, user.name_a_path, user.name_a_path, user.retrain, user.edit_images, user.slip]
    steps += [user.move_images, user.move_study, user.clean, user.clean, user.purge_store]
    ever, history = finished_results(), []
    for step in user.random.choices(steps, k=STEPS):
        history.append(step.__name__)
        step()
        now = finished_results()
        assert not {place for place, _ in ever - now}, history
        ever |= now
    assert list(Path("results").glob("*/previous/*/cells")), "no result left, so this history tested nothing"
