"""What a folder is taken to be, and which changes give which jobs new keys."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from miniatures import held_out, pack, picture, plan, run_job, save, touch, write_photos

from spcl import digests
from spcl.config.datasets import OWN_IMAGES
from spcl.config.keys import to_settings
from spcl.datasets.base import Source, describe_source
from spcl.errors import UserError
from spcl.jobs.data_jobs import DataJobs
from spcl.packs.originals import open_originals
from spcl.packs.packed import read_pack
from spcl.scripts import pack_masks
from spcl.store.tasks import Task


@pytest.fixture
def given(tmp_path):
    images = write_photos(tmp_path / "photos", tmp_path / "masks", classes=("cat", "dog"), train=3, val=1)
    return {"images": images, "masks": tmp_path / "masks"}


def keys_of(jobs):
    return {"index": jobs.index.key, "train": jobs.train.key, "val": held_out(jobs).key, "masks": jobs.masks.key}


def keys(**settings):
    return keys_of(plan(**settings))


def differing(before, after):
    return {role for role in before if before[role] != after[role]}


def describe(images, **settings):
    return describe_source(OWN_IMAGES, to_settings({"images": images, **settings}), remember=False)


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("photos/train/cat/0.png", {"index", "train", "masks"}),
        ("photos/val/cat/0.png", {"index", "val"}),
        ("masks/train/cat/0.png", {"index", "masks"}),
        ("masks/val/cat/0.png", set()),
    ],
)
def test_a_file_changes_only_what_depends_on_it_and_can_be_changed_back(tmp_path, given, path, changed):
    before, original = keys(**given), (tmp_path / path).read_bytes()
    save(picture(5, (5,))[1], tmp_path / path)
    assert differing(before, keys(**given)) == changed
    (tmp_path / path).write_bytes(original)
    assert keys(**given) == before


@pytest.mark.parametrize(
    ("setting", "changed"),
    [
        ({"stored_size": 24}, {"train", "masks"}),
        ({"least_images": {"clusters=2": 2}}, {"index"}),
        ({"skip_unreadable": True}, {"index"}),
        ({"tuning": True}, {"index", "train", "val", "masks"}),
        ({"val_fraction": 0.5, "threads": 3, "lr": 1}, set()),
    ],
)
def test_a_setting_changes_only_what_depends_on_it(given, setting, changed):
    assert differing(keys(**given), keys(**given, **setting)) == changed


def test_a_new_class_renumbers_the_validation_labels(given):
    before = keys(**given)
    save(picture(5, (5,))[0], given["images"] / "train/ant/0.png")
    assert "val" in differing(before, keys(**given))


def test_a_moved_folder_with_junk_reuses_the_index(tmp_path, given):
    before = keys(**given)
    run_job(plan(**given).index, tmp_path / "store")
    given["images"] = touch(given["images"].rename(tmp_path / "moved"), "train/cat/._0.png", "a.txt")
    assert keys(**given) == before
    assert len(pack(tmp_path / "store", **given).train) == 6


def test_a_remembered_source_plans_without_its_folder(given):
    settings = to_settings(given | {"stored_size": 16})
    saved, before = json.dumps(asdict(describe_source(OWN_IMAGES, settings, remember=False))), keys(**given)
    shutil.rmtree(given["images"])
    jobs = DataJobs(Source(**json.loads(saved)), settings, checks_masks=True)
    assert keys_of(jobs) == before


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("folder", ["images", "masks"])
def test_a_change_after_planning_is_noticed(tmp_path, given, folder, indexed):
    jobs = plan(**given)
    if indexed:
        run_job(jobs.index, tmp_path / "store")
    save(picture(5, (5,))[1], given[folder] / "train/cat/0.png")
    with pytest.raises(UserError, match="changed after this run was planned"):
        run_job(jobs.masks, tmp_path / "store")


def test_digests_are_cached_only_when_asked_and_never_stale(tmp_path, given, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_NANOSECONDS", 0)
    settings = to_settings(given | {"store": tmp_path / "store"})
    first = describe_source(OWN_IMAGES, settings, remember=False)
    assert not settings.store.exists()
    describe_source(OWN_IMAGES, settings, remember=True)
    with monkeypatch.context() as patch:
        patch.delattr(digests, "digest_file")
        assert describe_source(OWN_IMAGES, settings, remember=False) == first

    file = given["images"] / "train/cat/0.png"
    status = file.stat()
    file.write_bytes(file.read_bytes()[::-1])
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert describe_source(OWN_IMAGES, settings, remember=False).fingerprints != first.fingerprints


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a.jpg", "b.jpg"], (False, 2, 0)),
        (["all/a.jpg", "all/b.jpg"], (False, 2, 0)),
        (["train/a.jpg", "train/b.jpg", "val/c.jpg"], (False, 2, 0)),
        (["train/cat/a.jpg", "val/cat/b.jpg"], (False, 1, 0)),
        ([f"{name}/{n}.jpg" for name in ("bus", "train") for n in range(5)], (True, 8, 2)),
        ([f"train/{name}/{n}.jpg" for name in ("cat", "dog") for n in range(5)], (True, 8, 2)),
        (["train/a/0.jpg", "train/b/0.jpg", "val/a/0.jpg", "cover.jpg"], (True, 2, 1)),
    ],
    ids=["loose", "one folder", "loose splits", "one class", "a class named train", "no val", "a stray"],
)
def test_layouts(tmp_path, paths, expected):
    source = describe(touch(tmp_path, *paths))
    assert (source.labelled, source.pretraining_images, source.val_images) == expected


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["notes.txt"], "holds no images"),
        (["cat/0.jpg", "dog/0.jpg", "stray.jpg"], "outside them: stray.jpg"),
        (["cat/0.jpg", "val/cat/0.jpg"], "has val/ but no train/"),
        (["train/a/0.jpg", "train/b/0.jpg", "more/a/0.jpg"], "could be a split or a class"),
        (["train/a/0.jpg", "train/b/0.jpg", "test/0.jpg"], "has no class folders"),
    ],
)
def test_ambiguous_layouts_are_refused(tmp_path, paths, message):
    with pytest.raises(UserError, match=message):
        describe(touch(tmp_path, *paths))


def test_masks_among_the_images_are_not_taken_for_a_class(tmp_path):
    with pytest.raises(UserError, match="lies inside images="):
        describe(touch(tmp_path, "cat/0.jpg", "masks/cat/0.png"), masks=tmp_path / "masks")


def test_a_missing_folder_names_the_nearest(tmp_path, given):
    with pytest.raises(UserError, match="Did you mean 'photos'"):
        describe(tmp_path / "fotos" / "train")


@pytest.mark.parametrize(("folder", "name"), [("Mes Photos d'été!", "mes-photos-d-ete"), ("写真", "images")])
def test_a_folder_is_named_by_its_slug(tmp_path, folder, name):
    assert describe(touch(tmp_path / folder, "a.jpg")).name == name


def test_originals_come_in_the_order_of_the_pack(tmp_path, given):
    jobs, store = plan(**given), tmp_path / "store"
    originals = open_originals(Task({}, jobs.index.options, {"index": run_job(jobs.index, store)}, store), "val")
    labels = read_pack(run_job(held_out(jobs), store)).manifest.labels
    np.testing.assert_array_equal(list(originals), [picture(label, (1, 0))[0] for label in labels])


def test_shards_are_joined_in_numerical_order(tmp_path, monkeypatch):
    jobs = plan(images=write_photos(tmp_path / "photos", train=4, val=1))

    def joining(backend):
        return DataJobs(jobs.source, replace(jobs.settings, silhouettes=backend), [], {}, {}).masks

    in_one_shard = joining("grabcut")
    monkeypatch.setattr("spcl.jobs.data_jobs.IMAGES_PER_SHARD", 1)
    job = joining("grabcut")
    assert job.key == in_one_shard.key != joining("dinov2").key

    inputs = {role: run_job(getattr(jobs, role), tmp_path / "store") for role in ("train", "index")}
    for role in sorted(set(job.after) - {"index"}):
        inputs[role] = touch(tmp_path / role, "masks.npy")
        np.save(inputs[role] / "masks.npy", np.full((1, 16, 16), 20 * int(role[5:]), np.uint8))
    summary = pack_masks.run(Task(job.settings, {**job.options, "threads": 1}, inputs, tmp_path / "out"))
    assert summary == {"images": 12, "blank": 7, "full": 5}
    assert read_pack(tmp_path / "out").pixels[:, 0, 0, 0].tolist() == list(range(0, 240, 20))


@pytest.mark.parametrize(
    ("modules", "heavy"),
    [
        ("spcl.jobs.data_jobs", "{'numpy', 'PIL', 'torch', 'spcl.packs'}"),
        ("spcl.scripts.index_images, spcl.scripts.pack_masks, spcl.scripts.download", "{'torch'}"),
    ],
)
def test_imports_stay_light(modules, heavy):
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert not {heavy} & set(sys.modules)"], check=True)
