"""`spcl predict`, and `spcl embed` of models that are not cells."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from miniatures import write_photos
from PIL import Image
from studies import read_rows, spcl
from timm.models._hub import save_for_hf

from spcl import api
from spcl.datasets.categories import wnids
from spcl.errors import UserError

pytestmark = pytest.mark.usefixtures("working_folder")
NAMES = ["=wolf", "ant", "moth, grey"]


def save_model(classes, names=None):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet", num_classes=classes).eval()
    save_for_hf(network, "model", model_config={"label_names": names}, safe_serialization=True)
    write_photos(Path("photos"), None, ["a", "b"], train=9, val=0)
    return network, timm.data.create_transform(**timm.data.resolve_model_data_config(network))


def test_each_answer_is_timms_and_unreadable_files_lose_no_others():
    network, transform = save_model(3, NAMES)
    shutil.copy("photos/a/0.png", "photos/@first.png")
    for number in range(33):  # so that one batch has nothing to run
        Path(f"photos/a/3-{number}.jpg").write_text("not an image")
    printed = spcl("predict", "timm:local-dir:model", "photos", "--out", "answers.csv", "threads=1")
    assert "19 images" in printed and "33 more could not be read" in printed
    rows = read_rows("answers.csv")
    assert list(rows[0])[:5] == ["path", "prediction", "probability", "prediction_2", "probability_2"]
    assert len(rows) == 52 and rows[0]["path"] == "'@first.png"
    for row in rows:
        if row["path"].endswith(".jpg"):
            assert "not in an image format" in row["error"] and not row["prediction"]
            continue
        expected = network(transform(Image.open(Path("photos", row["path"].lstrip("'"))))[None])[0].softmax(0)
        found = {row[f"prediction{rank}"]: float(row[f"probability{rank}"]) for rank in ("", "_2", "_3")}
        assert found == pytest.approx(dict(zip(["'=wolf", *NAMES[1:]], expected.tolist(), strict=True)), abs=2e-6)
        assert list(found.values()) == sorted(found.values(), reverse=True) and not row["error"]
    with pytest.raises(UserError, match="--force"):
        spcl("predict", "timm:local-dir:model", "photos", "--out", "answers.csv")
    with pytest.raises(UserError, match="No image of"):
        spcl("predict", "timm:local-dir:model", "photos/a/3-0.jpg", "--out", "none.csv")
    assert not Path("none.csv").exists()


def test_imagenets_classes_get_their_names_in_python():
    network, _ = save_model(1000)
    torch.nn.init.normal_(network.fc.weight, std=0.3)
    network.fc.bias.data[1] = 90
    torch.save(network.state_dict(), "model.pt")
    (row,) = api.predict("model.pt", "photos/b/2.png", top=1, backbone="timm:test_resnet")
    assert row == {"path": "2.png", "prediction": wnids()[1], "probability": 1, "name": "goldfish", "error": None}


def test_a_model_without_a_head_gives_features_and_no_answers():
    network, transform = save_model(0)
    spcl("embed", "timm:local-dir:model", "photos", "features.npz")
    saved = np.load("features.npz")
    images = torch.stack([transform(Image.open(Path("photos", path))) for path in saved["paths"]])
    np.testing.assert_allclose(saved["features"], network(images).detach(), atol=1e-5)
    with pytest.raises(UserError, match="no trained head"):
        spcl("predict", "timm:local-dir:model", "photos", "--out", "answers.csv")
    with pytest.raises(UserError, match="no use for epochs"):
        spcl("embed", "timm:local-dir:model", "photos", "other.npz", "epochs=3")
