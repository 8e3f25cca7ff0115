"""Damaged and missing files are noticed. What is cheap is made again, and training never is unasked."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
from miniatures import write_photos
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from studies import SMALL, command, files_in, run_here, spcl

from spcl.errors import UserError
from spcl.files import read_json, write_json

BASE = (*SMALL, "images=photos", "masks=masks", "methods=spcl", "epochs=2", "evaluations=knn")
CELL = Path("results/quick/cells/photos/spcl/e2/seed0")


@pytest.fixture(autouse=True)
def folders(working_folder):
    write_photos(Path("photos"), Path("masks"))


def zero_some(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 512] = bytes(512)
    path.write_bytes(data)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1])


@pytest.fixture
def checkpoint(tmp_path):
    """From the middle of an epoch with prototypes."""
    trainer = tiny.train(tiny.trainer(), "moco")
    steps = trainer.run_epoch("spcl")
    next(steps), next(steps)
    trainer.save(tmp_path / "state")
    return tmp_path / "state"


def test_zeroed_bytes_in_a_checkpoint_are_refused(checkpoint):
    zero_some(checkpoint)
    with pytest.raises(UserError, match=r"does not match its checksum.*Delete the folder"):
        tiny.trainer().load(checkpoint)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "lost", ["learner.query_encoder.backbone", "learner.queue", "momentum.", "clustering1", "sums"]
)
def test_a_checkpoint_that_lacks_tensors_is_refused(checkpoint, lost, version):
    with safe_open(checkpoint, "pt") as file:
        facts = json.loads(file.metadata()["spcl"])
    if version == 1:
        facts = {name: value for name, value in facts.items() if name != "checksum"} | {"format": 1}
    tensors, metadata = load_file(checkpoint), {"spcl": json.dumps(facts)}
    save_file(tensors, whole := checkpoint.with_name("whole"), metadata)
    tiny.trainer().load(whole)
    kept = {name: each for name, each in tensors.items() if not name.startswith(lost)}
    save_file(kept, lacking := checkpoint.with_name("lacking"), metadata)
    with pytest.raises(UserError, match="truncated or damaged"):
        tiny.trainer().load(lacking)


@pytest.mark.parametrize("damage", [zero_some, Path.unlink])
def test_damaged_weights_are_never_scored_exported_or_trained_again_unasked(damage):
    run_here(*BASE)
    damage(Path("store", read_json(CELL / "training.json")["provenance"]["entry"], "backbone.safetensors"))
    with pytest.raises(UserError, match="are damaged or missing"):
        run_here(*BASE, "evaluations=linear")
    with pytest.raises(UserError, match="are damaged or missing"):
        spcl("export", CELL, "weights.safetensors")


@pytest.mark.parametrize(
    ("name", "damage", "lists_sizes"),
    [
        ("pixels.npy", cut_short, True),
        ("pixels.npy", cut_short, False),
        ("pixels.npy", Path.unlink, False),
        ("pixels.npy", lambda path: path.write_bytes(b""), False),
        ("manifest.json", cut_short, True),
        ("index.json", Path.unlink, True),
    ],
)
def test_a_damaged_pack_is_made_again(name, damage, lists_sizes):
    run_here(*BASE)
    whole = {path: path.read_bytes() for path in Path("store").glob(f"*/*/{name}")}
    whole = {path: data for path, data in whole.items() if path.parts[1] != "pack_views"}
    for path in whole:
        damage(path)
        if not lists_sizes:  # as spcl 0.2 wrote it
            record = read_json(path.with_name("entry.json"))
            write_json(path.with_name("entry.json"), {key: record[key] for key in record if key != "sizes"})
    ran = run_here(*BASE, "seeds=0,1")
    assert (ran["pretrain"], ran["evaluate_knn"]) == (2, 1)
    assert whole and {path: path.read_bytes() for path in whole} == whole


def test_spcl_evaluate_makes_a_damaged_pack_again():
    run_here(*BASE)
    for path in Path("store").glob("pack_*/*/pixels.npy"):
        cut_short(path)
    printed = spcl("evaluate", CELL, "evaluations=knn", "--out", "out")
    assert "kNN" in printed and "only exact copies of them can be marked" in printed


@pytest.mark.parametrize("name", ["cells/photos/spcl/e2/seed0/knn.csv", "data/photos/silhouettes.npz"])
def test_a_deleted_file_of_a_result_is_restored_without_any_work(name):
    run_here(*BASE)
    before = files_in(CELL.parents[4], leaving_out=(".jobs",))
    (CELL.parents[4] / name).unlink()
    assert not run_here(*BASE)
    assert files_in(CELL.parents[4], leaving_out=(".jobs",)) == before


def test_spcl_run_takes_the_rows_own_name():
    run_here(*BASE)
    before = files_in(CELL)
    (CELL / "knn.csv").unlink()
    command("spcl", "run", CELL / "knn.csv")
    assert files_in(CELL) == before


def test_rows_that_the_store_has_lost_too_are_worked_out_again():
    run_here(*BASE)
    before = files_in(CELL)
    (CELL / "knn.csv").unlink()
    shutil.rmtree("store/evaluate_knn")
    assert run_here(*BASE) == {"evaluate_knn": 1}
    assert (CELL / "knn.csv").read_bytes() == before["knn.csv"]
    assert [path.read_bytes() for path in CELL.parents[4].glob("previous/**/knn.json")] == [before["knn.json"]]


@pytest.mark.parametrize("has_left_before", [False, True])
def test_rows_are_never_worth_training_again(has_left_before):
    run_here(*BASE)
    before = files_in(CELL)
    if has_left_before:
        run_here(*BASE, "knn_neighbours=1")
        run_here(*BASE)
    (CELL / "knn.csv").unlink()
    shutil.rmtree("store")
    assert not run_here(*BASE)
    assert files_in(CELL) == {name: data for name, data in before.items() if has_left_before or name != "knn.csv"}


@pytest.mark.parametrize(("name", "damage"), [("result.csv", cut_short), ("entry.json", Path.unlink)])
def test_other_damage_to_training_stops_the_run(name, damage):
    run_here(*BASE)
    damage(Path("store", read_json(CELL / "training.json")["provenance"]["entry"], name))
    with pytest.raises(UserError, match=f"{name}.* Restore that from a backup"):
        run_here(*BASE, "study=second")


def test_rows_that_were_cut_short_are_noticed():
    run_here(*BASE)
    cut_short(CELL / "knn.csv")
    with pytest.raises(UserError, match=r"knn\.csv, which has been edited or cut short"):
        run_here(*BASE)
