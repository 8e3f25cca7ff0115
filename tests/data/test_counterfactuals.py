from pathlib import Path

import numpy as np
import pytest
from miniatures import run_job, save, write_cgn, write_photos

from spcl.data.cgn import list_cgn
from spcl.data.packed import read_pack
from spcl.errors import UserError
from spcl.files import read_json
from spcl.study.plan import Plan
from spcl.study.presets import Request

CLASSES = ("n01440764", "n01443537", "n02102040")  # ImageNet's 0, 1 and 217
pytestmark = pytest.mark.usefixtures("working_folder")


def made(kind, **keys):
    keys = {"images": "photos", "methods": f"simclr-{kind}", "evaluations": "knn", "stored_size": "32", **keys}
    job = Plan.of_grids(Request(keys), remember=False).planner("photos").counterfactuals(kind)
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
        for split in ("train", "val")[: 1 + (number == 0)]:
            save(pixels, Path(f"photos/{split}/{label}/{number}.png"))
            save(mask, Path(f"masks/{split}/{label}/{number}.png"))
    pack, labels, summary = made(kind, masks="masks")
    assert (len(pack), summary["made_by"]) == (9, "compositor")
    for pixels, (shape, texture, ground) in zip(pack.pixels, labels, strict=True):
        assert ground != shape and (texture == shape) == (kind == "background")
        assert (pixels[0, :, 20] > 0).sum() == 8 + 4 * shape
        assert (set(pixels[0].flat), set(pixels[2].flat)) == ({0, 100 + 50 * texture}, {0, 100 + 50 * ground})


def test_cgns_runs_are_told_apart_and_their_labels_become_the_data_sets():
    write_photos(Path("photos"), classes=CLASSES)
    write_cgn(Path("cgn/a"), [(217, 0, 1), (0, 1, 1), (0, 5, 1), (1, 1, 0)])
    write_cgn(Path("cgn/b"), [(217, 217, 0)])
    _, labels, summary = made("counterfactual", counterfactuals="cgn")
    assert labels.tolist() == [[2, 0, 1], [0, 1, 1]] and (summary["made_by"], summary["left_out"]) == ("CGN", 3)
    assert made("background", counterfactuals="cgn")[1].tolist() == [[2, 2, 0]]
    with pytest.raises(UserError, match="has no run of images whose background alone differs"):
        made("background", counterfactuals="cgn/a")
    with pytest.raises(UserError, match="named by WordNet id"):
        list_cgn(Path("cgn"), "background", ["cats", "dogs"])


def test_labels_as_a_spreadsheet_saves_them():
    labels = write_cgn(Path("cgn"), [(217, 0, 1)]) / "labels.csv"
    clean, text = list_cgn(Path("cgn"), "counterfactual", CLASSES), labels.read_text()
    labels.write_bytes((text + ",,,,\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert list_cgn(Path("cgn"), "counterfactual", CLASSES) == clean
    labels.write_text(text.replace(",", ";"))
    with pytest.raises(UserError, match=r"row 2: .* separated by commas"):
        list_cgn(Path("cgn"), "counterfactual", CLASSES)
