"""The two ways that masks reach the disk: a study's shards, and a folder of PNG files."""

import numpy as np
import pytest
from miniatures import plan, run_job, save
from PIL import Image

from spcl.commands import silhouettes
from spcl.errors import UserError
from spcl.packs.packed import read_manifest
from spcl.store.jobs import Job


def square(left, height=40, width=80):
    """A red square on blue, and its mask."""
    mask = np.zeros((height, width), np.uint8)
    mask[10:30, left : left + 20] = 255
    return np.where(mask[..., None], (220, 20, 20), (20, 20, 220)).astype(np.uint8), mask


def write(source, destination):
    return silhouettes.write_folder(source, destination, "grabcut", ["device=cpu"])


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.*")}


@pytest.fixture
def photos(tmp_path):
    save(square(10)[0], tmp_path / "photos/a.png")
    save(square(30, height=50)[0], tmp_path / "photos/café au lait/b.v2.BMP")
    return tmp_path / "photos"


@pytest.mark.parametrize("shards", [1, 3, 7])
def test_shards_hold_each_training_images_mask_in_the_packs_order(tmp_path, shards):
    for left in (10, 20, 30, 40, 50):
        save(square(left)[0], tmp_path / f"photos/{left}.png")
    data = plan(images=tmp_path / "photos", silhouettes="grabcut", evaluations="ami")
    parts = []
    for shard in range(shards):
        settings = {"backend": "grabcut", "stored_size": 32, "shard": shard, "shards": shards}
        job = Job("extract_silhouettes", "photos", settings, {"index": data.index}, options=data.index.options)
        parts.append(np.load(run_job(job, tmp_path / "store") / "masks.npy"))
    masks = np.concatenate(parts)

    expected = np.zeros((5, 32, 32), bool)
    for row, path in enumerate(read_manifest(run_job(data.train, tmp_path / "store")).paths):
        left = int(path.removesuffix(".png")) * 32 // 80
        expected[row, 8:24, left : left + 8] = True
    assert (masks.dtype, masks.max()) == (np.uint8, 255)
    assert np.array_equal(masks > 127, expected)


def test_each_image_gets_a_png_at_its_path_and_size(photos, tmp_path):
    (photos / "notes.txt").write_text("not an image")
    assert write(photos, tmp_path / "masks") == {"images": 2, "blank": 0, "full": 0}
    expected = {"a.png": square(10)[1], "café au lait/b.v2.png": square(30, height=50)[1]}
    assert contents(tmp_path / "masks").keys() == expected.keys()
    for name, mask in expected.items():
        assert np.array_equal(Image.open(tmp_path / "masks" / name), mask)


def test_blank_and_full_masks_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(silhouettes, "load_backend", lambda *_: lambda images: [image[..., 0] for image in images])
    for number, levels in enumerate([(0, 0), (0, 127), (128, 255), (0, 255)]):
        save(np.array([levels], np.uint8), tmp_path / f"photos/{number}.png")
    assert write(tmp_path / "photos", tmp_path / "masks") == {"images": 4, "blank": 2, "full": 1}


def test_a_stopped_run_can_be_repeated(photos, tmp_path):
    counts = write(photos, tmp_path / "masks")
    rounded = square(30, height=50)[1]
    rounded[10, 30:33] = 0  # as on another machine
    save(rounded, tmp_path / "masks/café au lait/b.v2.png")
    whole = contents(tmp_path / "masks")
    (tmp_path / "masks/a.png").unlink()
    assert write(photos, tmp_path / "masks") == counts
    assert contents(tmp_path / "masks") == whole


@pytest.mark.parametrize("is_image", [True, False])
def test_a_file_in_the_way_stops_the_run_before_any_writing(photos, tmp_path, is_image):
    own = tmp_path / "masks/café au lait/b.v2.png"
    save(square(33, height=50)[1], own)
    if not is_image:
        own.write_text("something else")
    before = contents(tmp_path / "masks")
    with pytest.raises(UserError, match=r"b\.v2\.png exists"):
        write(photos, tmp_path / "masks")
    assert contents(tmp_path / "masks") == before


def test_two_images_cannot_share_a_mask(photos, tmp_path):
    save(square(20)[0], photos / "a.jpg")
    with pytest.raises(UserError, match=r"a\.jpg and .*a\.png would both"):
        write(photos, tmp_path / "masks")
    assert not (tmp_path / "masks").exists()


@pytest.mark.parametrize("destination", ["photos", "photos/masks", "link"])
def test_masks_never_go_among_the_images(photos, tmp_path, destination):
    (tmp_path / "link").symlink_to(photos)
    before = contents(photos)
    with pytest.raises(UserError, match="lies inside"):
        write(photos, tmp_path / destination)
    assert contents(photos) == before


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [("absent", "masks", "not a folder"), ("empty", "masks", "no images"), ("photos", "file", "is a file")],
)
def test_wrong_folders_are_refused(photos, tmp_path, source, destination, message):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=message):
        write(tmp_path / source, tmp_path / destination)
