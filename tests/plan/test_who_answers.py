"""Which classifier answers a labelled set: the model's own head, or a probe."""

from pathlib import Path

import pytest
import tiny
import torch
from miniatures import write_photos
from studies import notes_of, read_rows, spcl, start_run

from spcl.errors import UserError
from spcl.files import read_json

QUICK = ("image_size=32", "paintings=generated", "gram_features=untrained", "device=cpu", "threads=1")
pytestmark = pytest.mark.usefixtures("working_folder")


def probed_sets(*pairs):
    plan = start_run(*QUICK, "init=model.pt", "images=photos/train", "test=photos/val", *pairs, real=False).plan
    (job,) = (job for path, job in plan.results.items() if "/initial/" in path and path.endswith("test.json"))
    return job.settings["probed"]


@pytest.mark.parametrize(
    ("classes", "probed"),
    [
        (("ear", "nail", "kite"), ["val"]),
        (("Ear", "NAIL"), ["val"]),
        (("n13133613", "n03804744"), []),
        (("ear, spike, capitulum", "nail"), []),
        (("cat", "dog"), []),  # the benchmark's categories mean what they say
    ],
)
def test_imagenets_head_answers_a_users_classes_only_if_they_are_surely_its_own(classes, probed):
    torch.save(tiny.classifier().state_dict(), "model.pt")
    write_photos(Path("photos"), None, classes)
    assert probed_sets() == probed


def test_homonyms_are_scored_by_the_probe_and_never_by_imagenets_head():
    torch.save(tiny.classifier().state_dict(), "model.pt")
    write_photos(Path("photos"), None, ("ear", "nail", "kite"))
    spcl("evaluate", "model.pt", "images=photos/train", "test=photos/val", "evaluations=linear", *QUICK, "--out", "out")
    assert {row["prediction"] for row in read_rows("out/models/1-model-pt/test.csv")} <= {"ear", "nail", "kite"}
    assert list(read_json(Path("out/models/1-model-pt/test.json"))["details"]["sets"]) == ["val"]


def test_with_no_probe_the_user_is_told_how_the_names_were_read():
    torch.save(tiny.classifier().state_dict(), "model.pt")
    write_photos(Path("loose"), None, ["any"], train=20, val=0)
    write_photos(Path("body"), None, ("ear", "nail"), val=0)
    notes = notes_of(*QUICK, "init=model.pt", "images=loose", "test=body")
    assert sum("taken for ImageNet's classes" in note for note in notes) == 1


@pytest.mark.parametrize("command", ["evaluate", "finetune"])
@pytest.mark.parametrize(("outputs", "classes"), [(3, "xyz"), (1, "xy")])
def test_a_head_without_names_that_fits_the_test_set_asks_for_them(command, outputs, classes):
    torch.save(tiny.classifier(outputs).state_dict(), "model.pt")
    write_photos(Path("photos"), None, classes)
    with pytest.raises(UserError, match="classes=x,y"):
        spcl(command, "model.pt", "images=photos/train", "test=photos/val", "evaluations=test", *QUICK, "--out", "out")
    assert not Path("out").exists()
    assert probed_sets(f"classes={','.join(reversed(classes))}") == []


def test_a_head_of_another_size_leaves_the_test_set_to_the_probe():
    torch.save(tiny.classifier(7).state_dict(), "model.pt")
    write_photos(Path("photos"), None, "xyz")
    assert probed_sets() == ["val"]


def test_a_fine_tuning_counts_the_images_that_it_trained_on():
    torch.save(tiny.classifier().state_dict(), "model.pt")
    write_photos(Path("loose"), None, ["any"], train=20, val=0)
    spcl("finetune", "model.pt", "images=loose", "epochs=1", "silhouettes=grabcut", *QUICK, "--out", "out")
    assert "on 18 images" in Path("out/report.html").read_text()
