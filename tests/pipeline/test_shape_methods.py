"""Whole studies of the shape-augmentation preset, of the open questions, and of a method that a user adds."""

from pathlib import Path

import pytest
from browser import check_in_a_browser
from miniatures import write_imagenet, write_ood, write_photos
from studies import SMALL, read_rows, run_here, snakemake

from spcl.files import read_json
from spcl.plan.report_items import AUGMENTATION_ROWS
from spcl.store.entries import CLASSIFIER

SPRINGER, TRUCK = "n02102040", "n03417042"
pytestmark = pytest.mark.usefixtures("working_folder")


def test_the_shape_augmentation_preset_shrunk_by_settings_makes_the_papers_table():
    imagenet = write_imagenet(Path("imagenet"), classes=[TRUCK, SPRINGER, "n01440764"])
    seen = next(imagenet.glob(f"train/{SPRINGER}/*")).stem
    noise = [f"colour/dnn/session-1/0001_cl_dnn_bw_dog_10_{source}.png" for source in (seen, f"{SPRINGER}_999")]
    write_ood(Path("ood"), [*noise, "cue-conflict/dog/dog1-truck1.png"])
    data = ("imagenet=imagenet", "imagenet_classes=imagenet/classes.txt", "ood=ood", "silhouettes=grabcut")
    shrunk = ("backbone=small", "image_size=32", "epochs=2", "finetune_epochs=1", "probe_epochs=1", "probe_lr=0.01")
    ran = run_here("preset=shape-augmentation", *SMALL, *data, *shrunk, report=True)
    assert (ran["pretrain"], ran["make_counterfactuals"], ran["evaluate_ood"]) == (11, 2, 10)

    study = Path("results/shape-augmentation")
    rows = read_rows(study / "tables/shape_augmentation.csv")
    assert len(rows) == len(AUGMENTATION_ROWS) == 10 and all(row["Top-1 seeds"] == "1" for row in rows)
    assert [rows[6][f"{name} published"] for name in ("Top-1", "OOD-noise", "OOD-style")] == ["82.24", "71.82", "54.0"]
    for column in ("OOD-noise", "OOD-noise unleaked", "OOD-noise, unseen, partial (1 of 12 sets)"):
        assert all(row[column] for row in rows)
    assert rows[0]["Flattered"] == "OOD-noise" and "543 such images where we have 2, so its" in rows[0]["Notes"]
    assert not [column for column in rows[0] if "difference" in column]
    assert "by spcl's compositor" in rows[0]["Notes"] and "leaves out 1 images" in rows[0]["Notes"]

    cell = study / "cells/imagenet100/supervised-counterfactual/e2/seed0"
    log = read_rows(cell / "training.csv")
    assert [(row["phase"], row["lr"]) for row in log] == [
        ("supervised", "0.001"),
        ("supervised-counterfactual", "0.001"),
    ]
    entries = [
        Path("store", read_json(cell / f"{name}.json")["provenance"]["entry"]) for name in ("training", "linear")
    ]
    assert (entries[0] / CLASSIFIER).read_bytes() == (entries[1] / CLASSIFIER).read_bytes()
    assert {"views", "counterfactuals", "shape_bias"} <= {path.stem for path in study.glob("figures/*.png")}
    assert (
        check_in_a_browser(study / "report.html") == len(list(study.glob("figures/*.png"))) - 1
    )  # one budget has no curve


def test_each_open_question_has_its_part_of_the_report():
    write_photos(Path("photos"), Path("masks"))
    methods = ("methods=spcl,spcl-layers,spcl-fade,spcl-sure", "evaluations=linear,prototypes,fusion,ami", "epochs=4")
    run_here(*SMALL, "images=photos", "masks=masks", *methods, report=True)
    study = Path("results/quick")
    assert [(row["Method"], row["Against"]) for row in read_rows(study / "tables/variants.csv")] == [
        (f"S-PCL, {name}", "S-PCL") for name in ("layers", "fading", "sure masks")
    ]
    cells = study / "cells/photos"
    assert [row["prototype_weight"] for row in read_rows(cells / "spcl-fade/e4/seed0/training.csv")] == [
        "",
        "1.0",
        "0.5",
        "",
    ]
    left_out = round(
        24 * read_json(cells / "spcl-sure/e4/seed0/training.json")["provenance"]["settings"]["doubtful_share"]
    )
    for method, images in (("spcl", 24), ("spcl-sure", 24 - left_out)):
        assert sum(int(row["size"]) for row in read_rows(cells / method / "e4/seed0/prototypes.csv")) == images
    doubts = [float(row["doubt"]) for row in read_rows(study / "data/photos/doubts.csv")]
    assert len(doubts) == 24 and doubts == sorted(doubts, reverse=True) and left_out
    page = (study / "report.html").read_text()
    for heading in ("What are the prototypes?", "Do silhouettes help at inference?", "most uncertain silhouettes"):
        assert heading in page

    run_here(
        *SMALL,
        "images=photos",
        "masks=masks",
        "methods=spcl,spcl-sure",
        "evaluations=linear",
        "doubtful_share=0.5",
        targets=["results/quick/tables/variants.csv"],
    )
    row = read_rows(study / "tables/variants.csv")[0]
    assert row["Linear is"] == "the same run" and "doubtful_share=0.5, so S-PCL is not the paper's" in row["Notes"]


def test_the_snakefile_has_rules_for_these_stages(working_folder):
    write_photos(Path("photos"), Path("masks"))
    write_ood(Path("ood"), ["edge/cat/cat1.png"])
    keys = ("images=photos", "masks=masks", "ood=ood", "methods=spcl,supcon-background")
    planned = snakemake(working_folder, "-n", "--config", *keys, "evaluations=cues,ood,prototypes,fusion").stdout
    for rule in ("rank_masks", "make_counterfactuals", "make_cues", "pack_ood", "evaluate_fusion", "evaluate_ood"):
        assert f"rule {rule}:" in planned
