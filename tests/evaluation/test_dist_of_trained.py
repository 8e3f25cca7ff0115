"""DiST on a network that spcl trained, whose training images are searched for copies."""

from pathlib import Path

import pytest
import tiny
import torch
from miniatures import write_photos
from PIL import Image
from studies import read_rows, spcl

pytestmark = pytest.mark.usefixtures("working_folder")


def test_dist_without_a_test_set_marks_a_photograph_that_was_trained_on():
    torch.save(tiny.classifier().state_dict(), "model.pt")
    write_photos(Path("loose"), classes=["any"], train=20, val=0)
    for place, folder in enumerate(("original", "set1", "set2")):
        Path("dist", folder).mkdir(parents=True)
        Image.open("loose/any/0.png").rotate(90 * place).save(f"dist/{folder}/copy.jpg", quality=95)
    keys = ("image_size=32", "device=cpu", "threads=1", "epochs=1", "gram_features=untrained", "blend=1")
    spcl(
        "finetune",
        "model.pt",
        "images=loose",
        "dist=dist",
        "evaluations=dist",
        "silhouettes=grabcut",
        *keys,
        "--out",
        "tuned",
    )
    leaked = [read_rows(file)[0]["leaked"] for file in sorted(Path("tuned").glob("models/*/dist.csv"))]
    assert leaked == ["False", "True"]
