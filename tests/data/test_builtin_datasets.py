import hashlib

import numpy as np
import pytest
from miniatures import (
    IMAGENET_CLASSES,
    IMAGENET_LAYOUTS,
    STL10_CLASSES,
    pack,
    picture,
    plan,
    tar,
    write_imagenet,
    write_imagenette,
    write_stl10,
)
from PIL import Image

from spcl.config.keys import to_settings
from spcl.datasets.base import describe_source
from spcl.datasets.shapes import SHAPE_CLASSES
from spcl.errors import UserError
from spcl.images.decode import resize
from spcl.packs.drawing import draw_shape
from spcl.packs.packed import UNLABELLED
from spcl.store import downloads


def describe(name, **keys):
    return describe_source(name, to_settings(keys), remember=False)


def imagenet(folder, **keys):
    return {"imagenet": folder, "imagenet_classes": folder / "classes.txt", **keys}


def test_shapes_are_balanced_repeatable_and_come_with_their_outlines(tmp_path):
    keys = {"shapes_per_class": 6, "stored_size": 32, "silhouettes": "exact"}
    found, again = (pack(tmp_path / store, "shapes", **keys) for store in "ab")
    source = describe("shapes", **keys)
    assert (source.pretraining_images, source.val_images) == (len(found.train), len(found.val)) == (48, 16)
    assert np.bincount(found.train.manifest.labels).tolist() == [6] * 8
    assert found.summary["duplicates"] == []
    np.testing.assert_array_equal(found.train.pixels, again.train.pixels)
    for pixels, (mask,) in zip(found.train.pixels, found.masks.pixels, strict=True):
        agreement = ((pixels.max(0) > 150) == (mask > 127)).mean()
        assert max(agreement, 1 - agreement) > 0.96  # an object is either the light part or the dark
    assert not plan("shapes").source.has_masks


def test_only_the_outline_depends_on_the_class():
    drawn = [draw_shape(name, 48, np.random.default_rng(3)) for name in SHAPE_CLASSES]
    for pixels, mask in drawn[1:]:
        agree = mask == drawn[0][1]
        assert 0.5 < agree.mean() < 0.95
        np.testing.assert_array_equal(pixels[agree], drawn[0][0][agree])


def test_stl10_pretrains_on_training_and_unlabelled_images(tmp_path):
    found = pack(tmp_path / "store", "stl10", stl10=write_stl10(tmp_path, 12, 10, 4).parent, stored_size=96)
    assert found.summary["classes"] == STL10_CLASSES
    assert (len(found.train), len(found.val)) == (16, 10)
    for split, parts in ((found.train, {"train": 0, "unlabeled": 2}), (found.val, {"test": 1})):
        for path, label, pixels in zip(split.manifest.paths, split.manifest.labels, split.pixels, strict=True):
            part, number = path.split("/")[0], int(path.split("/")[1])
            assert label == (UNLABELLED if part == "unlabeled" else number % 10)
            expected, _ = picture(number % 10, (parts[part], number), 96, 96)
            np.testing.assert_array_equal(pixels.transpose(1, 2, 0), expected)


def test_real_stl10_is_upright_and_rightly_labelled(tmp_path, shared):
    folder = shared / "data" / "stl10_binary"
    train = pack(tmp_path, "stl10", stl10=folder, stored_size=96).train
    row = train.manifest.paths.index("train/000000")
    with Image.open(folder / "train_0.png") as expected:
        np.testing.assert_array_equal(train.pixels[row].transpose(1, 2, 0), expected.convert("RGB"))
    assert train.manifest.classes[train.manifest.labels[row]] == "car"
    assert (len(train), (train.manifest.labels == UNLABELLED).sum()) == (60, 30)


def test_truncated_stl10_is_refused(tmp_path):
    folder = write_stl10(tmp_path, 2, 2, 2)
    (folder / "train_y.bin").write_bytes(b"\1")
    with pytest.raises(UserError, match="cut short"):
        describe("stl10", stl10=folder)


@pytest.mark.parametrize(("name", "write"), [("imagenette", write_imagenette), ("stl10", write_stl10)])
def test_an_archive_packs_like_its_folder(tmp_path, monkeypatch, name, write):
    folder = write(tmp_path, *((1, 1) if name == "imagenette" else (10, 3, 2)))
    files = {str(path.relative_to(tmp_path)): path.read_bytes() for path in folder.rglob("*.*")}
    archive = tmp_path / "copy.tar"
    archive.write_bytes(tar(files))
    assert plan(name, **{name: archive}).train.key == plan(name).train.key
    with pytest.raises(UserError, match="not the published"):
        pack(tmp_path / "store", name, **{name: archive})

    (about,) = downloads.catalogue()[name]["files"].values()
    monkeypatch.setitem(about, "checksum", f"md5:{hashlib.md5(archive.read_bytes()).hexdigest()}")
    packed, unpacked = (pack(tmp_path / "store", name, **{name: place}) for place in (archive, folder))
    np.testing.assert_array_equal(packed.train.pixels, unpacked.train.pixels)
    np.testing.assert_array_equal(packed.val.manifest.labels, unpacked.val.manifest.labels)
    assert not describe(name, **{name: folder}).official


@pytest.mark.parametrize("layout", IMAGENET_LAYOUTS)
def test_imagenet_layouts_label_every_image_rightly(tmp_path, layout):
    keys = imagenet(write_imagenet(tmp_path / "in", layout, train=2), imagenet_split="standard")
    found, source = pack(tmp_path / "store", "imagenet100", **keys), describe("imagenet100", **keys)
    assert found.summary["classes"] == sorted(IMAGENET_CLASSES)
    assert (len(found.train), len(found.val), source.pretraining_images) == (6, 6, 6)
    assert not source.official
    for split in (found.train, found.val):
        for row, (path, label) in enumerate(zip(split.manifest.paths, split.manifest.labels, strict=True)):
            number = int(path.removesuffix(".JPEG").rpartition("_")[2])
            seed = (0, number) if split is found.train else (1, number - 1)
            expected, _ = picture(IMAGENET_CLASSES.index(split.manifest.classes[label]), seed)
            assert np.abs(split.image(row) - resize(expected, *split.shapes[row]).astype(int)).mean() < 6


def test_the_papers_split_pools_and_cuts_seven_to_three_in_any_layout(tmp_path):
    folders = [write_imagenet(tmp_path / layout, layout) for layout in ("sorted", "archives")]
    first, second = (pack(tmp_path / "store", "imagenet100", **imagenet(folder)) for folder in folders)
    assert np.bincount(first.train.manifest.labels).tolist() == [7, 7, 7]
    assert np.bincount(first.val.manifest.labels).tolist() == [3, 3, 3]
    assert len({*first.train.manifest.paths, *first.val.manifest.paths}) == 30
    assert first.val.manifest.paths == second.val.manifest.paths


@pytest.mark.parametrize(
    ("layout", "file", "message"),
    [
        ("devkit", "val/ILSVRC2012_val_00000002.JPEG", "ILSVRC2012_val_00000002"),
        ("kaggle", "LOC_val_solution.csv", "nothing labels its images"),
        ("sorted", "train/n01749939/n01749939_0.JPEG", "no images of 1 of the 3 classes, such as n01749939"),
    ],
)
def test_an_incomplete_imagenet_is_refused(tmp_path, layout, file, message):
    folder = write_imagenet(tmp_path / "in", layout, train=1, val=1)
    (folder / file).unlink()
    with pytest.raises(UserError, match=message):
        pack(tmp_path / "store", "imagenet100", **imagenet(folder))


def test_imagenet_can_be_planned_without_the_data():
    source = describe("imagenet100")
    assert not source.available
    assert source.pretraining_images / source.val_images == pytest.approx(7 / 3)
    assert plan("imagenet100").train.cost.disk_mb == pytest.approx(92_000 * 3 * 16 * 16 / 1e6, rel=0.01)


def test_only_the_papers_form_is_official():
    assert describe("stl10").pretraining_images == 105_000
    assert all(describe(name).official for name in ("imagenette", "stl10", "imagenet100"))
    assert not describe("imagenette", tuning=True).official
    assert not describe("imagenet100", imagenet_split="standard").official
    assert not describe("shapes").official
