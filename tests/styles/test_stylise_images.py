from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from spcl.digests import digest_files
from spcl.errors import UserError
from spcl.packs.packed import Manifest, read_pack, write_pack
from spcl.scripts import stylise_images
from spcl.store.tasks import Task
from spcl.styles import gram, repaint
from spcl.styles.features import untrained_features
from spcl.styles.paintings import generate_painting

SIDE = 18
CPU = torch.device("cpu")


def make_pack(folder, pixels):
    count = len(pixels)
    sizes = np.array([(40, 40)] * count)
    manifest = Manifest(["a", "b"], [f"{row}.png" for row in range(count)], np.arange(count) % 2, sizes)
    write_pack(folder, manifest, pixels.shape[1:], pixels)
    return read_pack(folder)


def noise(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, 3, SIDE, SIDE), dtype=np.uint8)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def variant(task, out, settings=(), options=(), inputs=()):
    return Task(task.settings | dict(settings), task.options | dict(options), task.inputs | dict(inputs), out)


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(repaint, "SHARD_ROWS", 3)
    monkeypatch.setattr(repaint, "BATCH_PIXELS", 2 * SIDE**2)


@pytest.fixture
def task(tmp_path):
    make_pack(tmp_path / "train", noise(6, seed=1))
    make_pack(tmp_path / "val", noise(8))
    settings = {
        "style_transfer": "gram",
        "painting": {"generated": "stripes"},
        "gram_features": "untrained",
        "gram_steps": 2,
        "gram_crop": None,
    }
    inputs = {"train": tmp_path / "train", "val": tmp_path / "val"}
    return Task(settings, {"device": "cpu", "threads": 1}, inputs, tmp_path / "out")


def test_rows_keep_their_order_names_and_labels(tmp_path):
    pack = make_pack(tmp_path / "val", noise(8))
    repaint.repaint_pack(pack, lambda images: 1 - images, tmp_path / "out", CPU)
    styled = read_pack(tmp_path / "out")
    assert np.array_equal(styled.pixels, 255 - pack.pixels)
    assert styled.manifest.paths == pack.manifest.paths
    assert styled.manifest.classes == ["a", "b"]
    assert styled.manifest.labels.tolist() == [0, 1] * 4


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_non_finite_pixels_are_an_error_that_names_the_image(tmp_path, value):
    pixels = noise(6) // 2
    pixels[4, 0, 0, 0] = 255
    pack = make_pack(tmp_path / "val", pixels)
    with pytest.raises(UserError, match=r"non-finite pixels for 4\.png"):
        repaint.repaint_pack(pack, lambda images: images.where(images < 0.9, value), tmp_path / "out", CPU)
    assert not (tmp_path / "out" / "pixels.pngs").exists()


def test_a_resumed_set_equals_a_straight_one_and_repeats_no_work(task, tmp_path, monkeypatch):
    assert stylise_images.run(replace(task, out=tmp_path / "straight")) == {"images": 8, "loss_from": None}
    repaint_rows, starts = repaint.repaint_rows, []

    def interrupted_once(pack, rows, *rest):
        starts.append(rows[0])
        if len(starts) == 2:
            raise KeyboardInterrupt
        return repaint_rows(pack, rows, *rest)

    monkeypatch.setattr(repaint, "repaint_rows", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        stylise_images.run(task)
    monkeypatch.delattr(gram, "fit_painter")
    stylise_images.run(task)
    assert starts == [0, 3, 3, 6]
    assert contents(task.out) == contents(tmp_path / "straight")
    assert set(contents(task.out)) == {"manifest.json", "painter.safetensors", "painting.png", "pixels.pngs"}


@pytest.mark.parametrize("name", ["painter.safetensors", "shards/0.npy"])
def test_a_damaged_leftover_is_named(task, name):
    (task.out / "shards").mkdir(parents=True)
    (task.out / name).write_bytes(b"cut")
    with pytest.raises(UserError, match=f"{name} is damaged"):
        stylise_images.run(task)


def test_the_fit_depends_on_training_images_and_features_but_not_on_validation_images(task, tmp_path):
    make_pack(tmp_path / "other", noise(6, seed=2))
    features = untrained_features()
    features.conv1.weight.neg_()
    save_file(features.state_dict(), tmp_path / "model.safetensors")

    def painter(name, **changes):
        stylise_images.run(variant(task, tmp_path / "out" / name, **changes))
        return (tmp_path / "out" / name / "painter.safetensors").read_bytes()

    plain = painter("plain")
    assert painter("val", inputs={"val": tmp_path / "other"}) == plain
    assert painter("train", inputs={"train": tmp_path / "other"}) != plain
    assert painter("weights", settings={"gram_features": "imagenet"}, inputs={"weights": tmp_path}) != plain


def test_a_painting_gives_the_same_set_from_any_source_until_it_changes(task, tmp_path):
    path = tmp_path / "my painting.png"
    Image.fromarray(generate_painting("stripes")).save(path)
    digest = digest_files(tmp_path, [path.name])[path.name]
    own = variant(task, tmp_path / "own", {"painting": {"digest": digest}}, {"painting_path": str(path)})
    downloaded = variant(
        task, tmp_path / "downloaded", {"painting": {"download": path.name}}, inputs={"paintings": tmp_path}
    )
    for each in (task, own, downloaded):
        stylise_images.run(each)
    assert contents(task.out) == contents(own.out) == contents(downloaded.out)

    Image.fromarray(generate_painting("mosaic")).save(path)
    with pytest.raises(UserError, match="has changed or gone"):
        stylise_images.run(own)
    path.unlink()
    with pytest.raises(UserError, match="has changed or gone"):
        stylise_images.run(own)
