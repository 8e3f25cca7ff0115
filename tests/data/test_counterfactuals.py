from pathlib import Path

import numpy as np
import pytest
from miniatures import run_job, save, write_cgn, write_photos

from spcl.config.presets import Request
from spcl.datasets.cgn import list_cgn
from spcl.errors import UserError
from spcl.files import read_json
from spcl.packs.packed import read_pack
from spcl.plan.study import Study

CLASSES = ("n01440764", "n01443537", "n02102040")  # ImageNet's 0, 1 and 217
pytestmark = pytest.mark.usefixtures("working_folder")


def made(kind, **keys):
    keys = {"images": "photos", "methods": f"simclr-{kind}", "evaluations": "knn", "stored_size": "32", **keys}
    job = Study.of_grids(Request(keys), remember=False).datasets["photos"].counterfactuals(kind)
    folder = run_job(job, Path("store"))
    return read_pack(folder), np.load(folder / "labels.npy"), read_json(folder / "summary.json")


@pytest.mark.parametrize("kind", ["counterfactual", "background"])
def test_the_compositors_labels_say_where_each_part_came_from(kind):
    """Class c's object is 100 + 50c in red, and its background the same in blue."""
    for label, number in np.ndindex(3, 6):
        mask = np.zeros((32, 32), np.uint8)
        mask[8 : 16 + 4 * label, 8 + number : 24] = 255
        level = 100 + 50 * label
        pixels = np.where(mask[..., None] > 0, (level, 0, 0), (0, 0, level)).astype(np.uint8)
        save(pixels, Path(f"photos/train/{label}/{number}.png"))
        save(mask, Path(f"masks/train/{label}/{number}.png"))
        save(np.full_like(pixels, level), Path(f"photos/val/{label}/0.png"))
    pack, labels, summary = made(kind, masks="masks")
    assert (len(pack), summary["made_by"]) == (9, "compositor")
    for pixels, (shape, texture, ground) in zip(pack.pixels, labels, strict=True):
        assert ground != shape and (texture == shape) == (kind == "background")
        assert (pixels[0, :, 20] > 0).sum() == 8 + 4 * shape
        assert (set(pixels[0].flat), set(pixels[2].flat)) == ({0, 100 + 50 * texture}, {0, 100 + 50 * ground})


def test_cgns_runs_are_told_apart_and_their_labels_become_the_data_sets():
    write_photos(Path("photos"), classes=CLASSES, train=2)
    write_cgn(Path("cgn/a"), [(217, 0, 1), (0, 1, 1), (0, 5, 1), (1, 1, 0)])
    write_cgn(Path("cgn/b"), [(217, 217, 0), (0, 0, 1)])
    _, labels, summary = made("counterfactual", counterfactuals="cgn")
    assert labels.tolist() == [[2, 0, 1], [0, 1, 1]] and (summary["made_by"], summary["left_out"]) == ("CGN", 4)
    assert made("background", counterfactuals="cgn")[1].tolist() == [[2, 2, 0], [0, 0, 1]]
    with pytest.raises(UserError, match=r"(?s)has no run of images whose background alone differs.*--classes S S B"):
        made("background", counterfactuals="cgn/a")
    with pytest.raises(UserError, match="named by WordNet id"):
        list_cgn(Path("cgn"), "background", ["cats", "dogs"], 6)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (
            [(0, 1, 217), (1, 0, 0)] * 2 + [(217, 0, 1)] + [(0, 1, 5)] * 9,
            r"Of the 14 .* 5 suit .* draws 12, .* least 6",
        ),
        ([(0, 1, 217)] * 12, "the shapes of only 1 of this data set's 3 classes"),
    ],
)
def test_planning_refuses_too_few_of_cgns_images_and_says_how_to_make_more(labels, message):
    write_photos(Path("photos"), classes=CLASSES)  # 24 training images
    write_cgn(Path("cgn"), labels)
    request = Request({"images": "photos", "methods": "moco,simclr-counterfactual", "counterfactuals": "cgn"})
    with pytest.raises(UserError, match=message) as refusal:
        _ = Study.of_grids(request, remember=False).results
    assert all(words in str(refusal.value) for words in ("--mode fixed_classes --classes S T B", "are 0 1 217."))


def test_images_that_repeat_within_an_epoch_are_reported(caplog):
    write_photos(Path("photos"), classes=CLASSES)
    write_cgn(Path("enough"), [(0, 1, 217), (1, 0, 0), (217, 0, 1)] * 4)
    write_cgn(Path("half"), [(0, 1, 217), (1, 0, 0)] * 3)
    made("counterfactual", counterfactuals="enough")
    assert "counterfactual" not in " ".join(caplog.messages)
    made("counterfactual", counterfactuals="half")
    assert "draws up to 12 counterfactuals" in caplog.text and "has 6, so some repeat" in caplog.text
    assert "No counterfactual has the shape of n02102040" in caplog.text


def test_labels_as_a_spreadsheet_saves_them():
    labels = write_cgn(Path("cgn"), [(217, 0, 1), (0, 1, 1)]) / "labels.csv"
    clean, text = list_cgn(Path("cgn"), "counterfactual", CLASSES, 4), labels.read_text()
    labels.write_bytes((text + ",,,,\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert list_cgn(Path("cgn"), "counterfactual", CLASSES, 4) == clean
    labels.write_text(text.replace(",", ";"))
    with pytest.raises(UserError, match=r"row 2: .* separated by commas"):
        list_cgn(Path("cgn"), "counterfactual", CLASSES, 4)
