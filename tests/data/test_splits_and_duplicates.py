import shutil

import numpy as np
import pytest
from miniatures import pack, picture, plan, run_job, save, write_photos

from spcl.errors import UserError
from spcl.images.decode import resize
from spcl.packs.duplicates import find_duplicates, group_duplicates
from spcl.packs.packed import UNLABELLED
from spcl.packs.splits import hold_out


def groups_of(thumbnails):
    thumbnails = np.array(thumbnails).astype(np.uint8)
    pairs = find_duplicates([each.tobytes().hex() for each in thumbnails], thumbnails)
    return group_duplicates(pairs, thumbnails)


def test_the_split_is_stratified_and_disjoint(tmp_path):
    images = write_photos(tmp_path / "photos", classes=("a", "b"), train=20, val=0)
    for number in range(8, 20):
        (images / f"b/{number}.png").unlink()
    found = pack(tmp_path / "store", images=images, val_fraction=0.25)
    assert np.bincount(found.train.manifest.labels).tolist() == [15, 6]
    assert np.bincount(found.val.manifest.labels).tolist() == [5, 2]
    assert len({*found.train.manifest.paths, *found.val.manifest.paths}) == 28


def test_tuning_leaves_the_validation_images_unread(tmp_path):
    images = write_photos(tmp_path / "photos", classes=("a", "b"), train=5, val=1)
    before = plan(images=images, tuning=True).index.key
    (images / "val/a/0.png").write_text("unreadable")
    found = pack(tmp_path / "store", images=images, tuning=True)
    assert plan(images=images, tuning=True).index.key == before
    assert sorted(path[:7] for path in found.val.manifest.paths) == ["train/a", "train/b"]
    assert len(found.train) == 8


def test_tuning_also_leaves_out_the_images_that_we_hold_out(tmp_path):
    images = write_photos(tmp_path / "photos", classes=("a", "b"), train=10, val=0)
    final, tuned = (pack(tmp_path / "store", images=images, tuning=tuning) for tuning in (False, True))
    assert sorted(tuned.train.manifest.paths + tuned.val.manifest.paths) == sorted(final.train.manifest.paths)


def test_copies_stay_on_one_side_of_our_split(tmp_path):
    images = write_photos(tmp_path / "photos", classes=("a", "b"), train=8, val=0)
    for label, name in enumerate("ab"):
        for number in range(8):
            shutil.copy(images / f"{name}/{number}.png", images / f"{name}/{number}-copy.png")
            save(resize(picture(label, (0, number))[0], 54, 72), images / f"{name}/{number}-large.jpg")
    found = pack(tmp_path / "store", images=images, val_fraction=0.25)
    assert (len(found.train), len(found.val)) == (36, 12)
    assert not {path[:3] for path in found.train.manifest.paths} & {path[:3] for path in found.val.manifest.paths}
    assert found.summary["duplicates"] == []


def test_copies_across_a_given_split_are_reported(tmp_path, caplog):
    images = write_photos(tmp_path / "photos", classes=("a", "b"), train=4, val=2)
    shutil.copy(images / "train/a/0.png", images / "val/b/copy.png")
    save(resize(picture(1, (0, 2))[0], 72, 96), images / "val/b/near.jpg", quality=60)
    shutil.copy(images / "train/a/1.png", images / "train/a/same side.png")
    assert pack(tmp_path / "store", images=images).summary["duplicates"] == [
        ["train/a/0.png", "val/b/copy.png"],
        ["train/b/2.png", "val/b/near.jpg"],
    ]
    assert "2 held-out images have a copy" in caplog.text


def test_near_copies_are_found_among_thousands():
    random = np.random.default_rng(0)
    originals = random.integers(20, 235, (3000, 16, 16, 3))
    copies = originals[:100] + random.integers(-12, 20, (100, 16, 16, 3))
    assert groups_of([*originals, *copies]).tolist() == [*range(3000), *range(100)]


def test_plain_images_are_grouped_only_with_exact_copies():
    flat = [np.full((16, 16, 3), level) for level in range(100, 120)]
    ramps = [np.arange(16)[:, None, None] * 8 + each for each in flat]
    assert groups_of([*flat, *ramps, flat[3]]).tolist() == [*range(40), 3]


def test_a_slow_fade_does_not_join_unlike_pictures():
    first, last = np.random.default_rng(0).uniform(-80, 80, (2, 16, 16, 3))
    groups = groups_of([128 + np.cos(t) * first + np.sin(t) * last for t in np.linspace(0, np.pi / 2, 40)])
    assert groups[0] == groups[1] != groups[-1]


def test_a_lone_image_and_one_with_an_unlabelled_copy_are_never_held_out():
    labels, groups = [0, 1, 1, UNLABELLED], [0, 1, 2, 1]
    for seed in range(10):
        assert hold_out(range(4), labels, groups, "abcd", 0.9, seed) == ([0, 1, 3], [2])


def test_a_folder_with_nothing_to_hold_out_is_refused(tmp_path):
    with pytest.raises(UserError, match="none can be held out"):
        pack(tmp_path / "store", images=write_photos(tmp_path / "photos", train=1, val=0))


def test_unlabelled_images_all_go_to_pretraining(tmp_path):
    found = pack(tmp_path / "store", images=write_photos(tmp_path / "photos", train=3, val=0) / "cat")
    assert found.val is None
    assert found.train.manifest.labels.tolist() == [UNLABELLED] * 3


def test_threads_do_not_change_the_pack(tmp_path):
    job = plan(images=write_photos(tmp_path / "photos", train=30, val=0)).train
    one, many = (run_job(job, tmp_path / str(threads), threads) for threads in (1, 3))
    assert (one / "pixels.npy").read_bytes() == (many / "pixels.npy").read_bytes()
