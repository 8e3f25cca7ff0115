"""Copies of training images in a test set, and the images on which a blend is chosen."""

from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from miniatures import picture, plan, run_job, save, write_clips, write_ood, write_photos
from PIL import Image
from studies import SMALL, read_rows, run_here, spcl

from spcl.errors import UserError
from spcl.files import read_json, write_csv
from spcl.packs.packed import read_manifest
from spcl.packs.splits import read_set_aside, set_aside

QUICK = ("image_size=32", "device=cpu", "threads=1")
FINETUNE = (
    "finetune",
    "model.pt",
    *QUICK,
    "epochs=1",
    "gram_features=untrained",
    "silhouettes=grabcut",
    "--out",
    "out",
)


@pytest.fixture(autouse=True)
def model(working_folder):
    torch.save(tiny.classifier().state_dict(), "model.pt")


@pytest.fixture
def copies():
    """Each class has one training image, shrunk and saved as JPEG, and one new image."""
    write_photos(Path("photos"), classes=("one", "two"))
    for label, name in enumerate(("one", "two")):
        save(Image.open(f"photos/train/{name}/0.png").resize((40, 30)), Path("copies", name, "copy.jpg"), quality=95)
        save(picture(label, (9, 9))[0], Path("copies", name, "new.png"))


@pytest.mark.parametrize(
    "run",
    [
        lambda *pairs: spcl("evaluate", "model.pt", *pairs, *QUICK, "evaluations=linear", "--out", "results"),
        lambda *pairs: spcl(*FINETUNE[:-1], "results", *pairs, "evaluations=linear", "blend=1"),
        lambda *pairs: run_here(*SMALL, *pairs, "methods=random", "evaluations=test"),
    ],
    ids=["evaluate", "finetune", "study"],
)
def test_resized_copies_of_a_probes_training_images_are_marked(copies, run):
    run("images=photos", "test=copies")
    files = [file for file in Path("results").rglob("test.csv") if file.parent.name != "tables"]
    assert files
    for file in files:
        leaked = {row["path"] for row in read_rows(file) if row["set"] == "copies" and row["leaked"] == "True"}
        assert leaked == {"one/copy.jpg", "two/copy.jpg"}


def test_imagenets_training_images_are_known_by_hugging_faces_file_names():
    """A probe is fitted on dogs and cats, and the benchmark has a picture that was made from one of those dogs."""
    classes = {"n02088364": "n02088364", "n02123045": "tabby, tabby cat"}
    for label, (wnid, name) in enumerate(classes.items()):
        for number in range(8):
            split = "train" if number < 6 else "val"
            save(picture(label, (0, number))[0], Path("hub", split, name, f"{wnid}_{number}_{wnid}.JPEG"))
    write_ood(Path("ood"), [f"colour/000{n}_cl_dnn_bw_dog_10_n02088364_{n}.png" for n in (1, 9)])
    run_here(*SMALL, "images=hub", "ood=ood", "methods=random", "evaluations=ood")
    (answers,) = Path("results").glob("*/cells/**/ood.csv")
    assert {row["source"]: row["seen"] for row in read_rows(answers)} == {"n02088364_1": "True", "n02088364_9": "False"}

    spcl("evaluate", "model.pt", "test=hub/val", *QUICK, "--out", "out")
    (answers,) = Path("out").glob("models/*/test.csv")
    assert [row["leaked"] for row in read_rows(answers)] == ["True"] * 4


def aside_of(images):
    jobs, store = plan(images=images, init="model.pt"), Path("store")
    aside, paths = read_set_aside(run_job(jobs.index, store)), read_manifest(run_job(jobs.train, store)).paths
    return [Path(paths[row]).stem for row in aside.rows], aside.groups


def test_a_chain_of_near_copies_is_set_aside_whole():
    for file in list(write_clips(Path("clips")).rglob("*.png")):
        file.rename(Path("clips", file.name))
    stems, groups = aside_of("clips")
    assert len(stems) == 12 and len({stem.partition("_")[0] for stem in stems}) == groups == 1


def write_patients(patients):
    write_photos(Path("scans"), classes=["any"], train=40, val=0)
    write_csv(Path("scans.csv"), ({"path": f"scans/any/{n}.png", "group": n % patients} for n in range(40)))


def test_a_named_group_is_set_aside_whole_and_the_results_count_what_was_used():
    write_patients(8)
    stems, groups = aside_of("scans.csv")
    assert len(stems) == 5 and len({int(stem) % 8 for stem in stems}) == groups == 1
    spcl(*FINETUNE, "images=scans.csv")
    (record,) = Path("store/blend_weights").glob("*/entry.json")
    summary = read_json(record)["summary"]
    assert (summary["trained_images"], summary["held_out"], summary["held_out_groups"]) == (35, 5, 1)


def test_images_that_are_all_one_group_are_refused_before_training():
    write_patients(1)
    with pytest.raises(UserError, match="one group or one chain"):
        spcl(*FINETUNE, "images=scans.csv")
    assert not list(Path("store/pretrain").glob("*/entry.json"))


@pytest.mark.parametrize(("count", "held"), [(2, 1), (45, 4), (1000, 100), (5000, 200)])
def test_unrelated_images_give_up_their_first_tenth_and_at_most_200(count, held):
    assert set_aside(range(count), list(map(str, range(count)))) == (list(range(held)), held)


def test_large_groups_are_not_favoured():
    """Half of the images are alone, and half in 25 clips. Taken by their first rows, four clips would crowd in."""
    members = np.random.default_rng(0).permutation([*range(1000), *np.repeat(np.arange(1000, 1025), 40)])
    firsts = np.unique(members, return_index=True)[1][members].tolist()
    assert set_aside(firsts, list(map(str, range(2000)))).groups > 80
