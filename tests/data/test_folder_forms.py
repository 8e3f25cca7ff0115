"""Folders as people have them pack to the same arrays as a clean one."""

import shutil
import struct
import zlib

import numpy as np
import pytest
from miniatures import assert_same, pack, picture, rewrite, save, write_photos
from PIL import Image

from spcl.errors import UserError
from spcl.images.decode import read_image, resize

SMALL = {"classes": ("cat", "dog"), "train": 3, "val": 1}


@pytest.fixture
def folders(tmp_path):
    return write_photos(tmp_path / "photos", tmp_path / "masks", **SMALL), tmp_path / "masks"


@pytest.fixture
def packed(tmp_path, folders):
    return lambda **keys: pack(tmp_path / "store", images=folders[0], masks=folders[1], **keys)


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def on_its_side(image):
    """As a camera stores what orientation 6 shows upright."""
    return np.rot90(np.asarray(image))


def test_rows_hold_the_right_pixels_label_and_mask(packed):
    found = packed()
    assert found.summary["classes"] == ["cat", "dog"]
    assert (len(found.train), len(found.val)) == (6, 2)
    for row, path in enumerate(found.train.manifest.paths):
        split, name, file = path.split("/")
        label = ["cat", "dog"].index(name)
        pixels, mask = picture(label, (0, int(file[0])))
        assert (split, found.train.manifest.labels[row]) == ("train", label)
        assert found.train.manifest.sizes[row].tolist() == [36, 48]
        np.testing.assert_array_equal(found.train.image(row), resize(pixels, 13, 18))
        np.testing.assert_array_equal(found.masks.pixels[row, 0], resize(mask, 15, 15))


IMAGE_FORMS = {
    "upper case": {"suffix": ".PNG"},
    "webp": {"suffix": ".webp", "lossless": True},
    "bmp": {"suffix": ".bmp"},
    "tiff": {"suffix": ".tif"},
    "png named jpeg": {"suffix": ".JPEG", "format": "PNG"},
    "cmyk": {"change": lambda image: image.convert("CMYK"), "suffix": ".tiff"},
    "alpha": {"change": lambda image: image.convert("RGBA")},
    "exif": {"change": on_its_side, "exif": exif(6)},
    "exif tiff": {"change": on_its_side, "exif": exif(6), "suffix": ".tif"},
    "exif upside down": {"change": lambda image: np.asarray(image)[::-1, ::-1], "exif": exif(3)},
}


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_image_encodings(folders, packed, form):
    clean = packed()
    rewrite(folders[0], **IMAGE_FORMS[form])
    assert_same(packed(), clean)


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image.convert("L"),
        lambda image: image.convert("LA"),
        lambda image: image.convert("L").convert("P"),
        lambda image: np.asarray(image.convert("L")).astype(np.uint16) * 257,
    ],
    ids=["grey", "grey with alpha", "palette", "16 bits"],
)
def test_images_with_one_channel(folders, packed, change):
    rewrite(folders[0], lambda image: image.convert("L").convert("RGB"))
    clean = packed()
    rewrite(folders[0], change)
    assert_same(packed(), clean)


def labelled(palette):
    def change(mask):
        image = Image.fromarray(np.asarray(mask) // 255)
        image.putpalette(palette)
        return image

    return change


def cut_out(mask):
    image = Image.new("RGBA", mask.size, (20, 30, 200))
    image.putalpha(mask)
    return image


MASK_FORMS = {
    "0 and 1": {"change": lambda mask: np.asarray(mask) // 255},
    "one bit": {"change": lambda mask: mask.convert("1")},
    "soft": {"change": lambda mask: mask.point(lambda value: 190 if value else 50)},
    "16 bits": {"change": lambda mask: np.asarray(mask).astype(np.uint16) * 257},
    "0 and 1 in 16 bits": {"change": lambda mask: np.asarray(mask).astype(np.uint16) // 255},
    "floats": {"change": lambda mask: np.asarray(mask).astype(np.float32) / 255, "suffix": ".tif"},
    "palette": {"change": labelled([0, 0, 0, 64, 0, 0])},
    "palette without black": {"change": labelled([68, 1, 84, 253, 231, 37])},
    "colour on black": {"change": lambda mask: labelled([0, 0, 0, 0, 64, 0])(mask).convert("RGB")},
    "opaque alpha": {"change": lambda mask: mask.convert("RGBA")},
    "cut-out": {"change": cut_out},
    "jpeg": {"suffix": ".jpg", "quality": 90},
    "lossy webp": {"suffix": ".webp", "quality": 90},
    "suffix added": {"suffix": ".png.bmp"},
    "larger": {"change": lambda mask: np.asarray(mask).repeat(3, 0).repeat(3, 1)},
    "own exif": {"change": on_its_side, "exif": exif(6)},
}


@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_encodings(folders, packed, form):
    clean = packed()
    rewrite(folders[1], **MASK_FORMS[form])
    assert_same(packed(), clean)


def test_smaller_masks_stay_aligned(folders, packed):
    clean = packed()
    rewrite(folders[1], lambda mask: mask.reduce(2))
    assert np.abs(packed().masks.pixels.astype(int) - clean.masks.pixels).mean() < 5


def test_masks_drawn_without_regard_to_exif_are_turned_with_the_image(folders, packed):
    clean = packed()
    rewrite(folders[0], on_its_side, exif=exif(6))
    rewrite(folders[1], on_its_side)
    assert_same(packed(), clean)


def test_photographs_given_as_masks_are_refused(tmp_path, folders):
    with pytest.raises(UserError, match="neither a plain background nor transparency"):
        pack(tmp_path / "store", images=folders[0], masks=folders[0])


def add_junk(root):
    for name in (".DS_Store", "Thumbs.db", "notes.txt", "train/cat/._0.png", "train/labels.csv"):
        (root / name).write_text("junk")
    for folder in ("__MACOSX/train/cat", "train/.ipynb_checkpoints", "train/cat/.ipynb_checkpoints"):
        save(picture(0, (9,))[0], root / folder / "0.png")


def use_links(root):
    for name in ("train/dog", "train/cat/0.png"):
        target = (root / name).rename(root.with_name(f"{root.name}-{name.replace('/', '-')}"))
        (root / name).symlink_to(target)
    (root / "train/cat/loop").symlink_to(root / "train")
    (root / "train/cat/up").symlink_to(root.parent)


def nest(root):
    (root / "train/cat/a/b").mkdir(parents=True)
    (root / "train/cat/1.png").rename(root / "train/cat/a/b/1.png")


def wrap(root):
    moved = root.rename(root.with_name("moved"))
    root.mkdir()
    moved.rename(root / "unpacked")


def rename_oddly(root):
    for number, path in enumerate(sorted(root.rglob("*.png"))):
        path.rename(path.with_name(f"{99 - number} é 'a' \"b\" $HOME {{x}} <b>.v2.png"))
    for split in ("train", "val"):
        (root / split / "cat").rename(root / split / "chat à $5 {0} <b>")


@pytest.mark.parametrize("change", [add_junk, use_links, nest, wrap, rename_oddly])
def test_names_and_places(folders, packed, change):
    clean = packed()
    for root in folders:
        change(root)
    assert_same(packed(), clean)


@pytest.mark.parametrize("name", ["valid", "validation", "test", "Val"])
def test_other_names_for_val(folders, packed, name):
    clean = packed()
    (folders[0] / "val").rename(folders[0] / name)
    assert_same(packed(), clean)


def test_val_is_preferred_to_test_and_a_note_says_so(folders, packed):
    shutil.copytree(folders[0] / "train", folders[0] / "test")
    assert [path[:4] for path in packed().val.manifest.paths] == ["val/", "val/"]
    assert "leaving out test/" in packed().notes


def test_accents_match_however_they_are_composed(folders, packed):
    clean = packed()
    (folders[0] / "train/cat").rename(folders[0] / "train/caf\u00e9")
    (folders[0] / "val/cat").rename(folders[0] / "val/cafe\u0301")
    (folders[1] / "train/cat").rename(folders[1] / "train/cafe\u0301")
    assert_same(packed(), clean)


def test_our_split_ignores_names_and_encodings(tmp_path):
    images = write_photos(tmp_path / "a", tmp_path / "b", classes=("cat", "dog"), train=10, val=0)
    clean = pack(tmp_path / "store", images=images, masks=tmp_path / "b")
    for root in (images, tmp_path / "b"):
        for path in list(root.rglob("*.png")):
            path.rename(path.with_name(f"x{9 - int(path.stem)}.png"))
    rewrite(images, suffix=".bmp")
    assert_same(pack(tmp_path / "store", images=images, masks=tmp_path / "b"), clean)


def test_every_problem_is_in_one_message(folders, packed):
    images, masks = folders
    (images / "train/cat/0.png").write_bytes((images / "train/cat/0.png").read_bytes()[:200])
    (images / "val/cat/empty.jpg").touch()
    (images / "train/cat/gone.jpg").symlink_to(images / "nowhere")
    (masks / "train/cat/1.png").unlink()
    shutil.copy(masks / "train/cat/2.png", masks / "train/cat/2.bmp")
    (masks / "train/dog/0.png").write_text("no mask")
    save(np.zeros((36, 24), np.uint8), masks / "train/dog/1.png")
    save(picture(2, (0,))[0], images / "val/owl/0.png")
    with pytest.raises(UserError) as caught:
        packed(least_images={"clusters=6": 6, "batch_size=5": 5})
    listed = {line.strip().split(":")[0] for line in str(caught.value).splitlines() if line[0] == " "}
    assert listed == {
        *("train/cat/0.png", "val/cat/empty.jpg", "train/cat/gone.jpg", "train/cat/1.png", "train/cat/2.png"),
        *("train/dog/0.png", "train/dog/1.png", "owl", "clusters=6 needs 6"),
    }


def test_skipped_files_are_recorded_and_need_no_mask(folders, packed):
    clean = packed()
    (folders[0] / "train/cat/bad.jpg").write_text("not a picture")
    found = packed(skip_unreadable=True)
    assert found.summary["skipped"] == ["train/cat/bad.jpg"]
    assert_same(found, clean)


def test_two_images_cannot_share_a_mask(folders, packed):
    save(picture(0, (9,))[0], folders[0] / "train/cat/0.jpg")
    with pytest.raises(UserError, match=r"no mask.*\n  train/cat/0.jpg$"):
        packed()


def test_blank_and_full_masks_are_counted(folders, packed, caplog):
    for name, value in (("cat/0", 0), ("cat/1", 0), ("dog/0", 255)):
        save(np.full((36, 48), value, np.uint8), folders[1] / f"train/{name}.png")
    shutil.rmtree(folders[1] / "val")
    packed()
    assert "Of 6 silhouettes, blank: 2, full: 1" in caplog.text


def test_transparency_is_laid_over_white(tmp_path):
    save(np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], np.uint8), tmp_path / "a.png")
    assert read_image(tmp_path / "a.png").tolist() == [[[255, 255, 255], [9, 9, 9]]]


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    save(np.zeros((1, 1), np.uint8), tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 50_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(UserError, match=r"huge.png: 60000 × 50000 is over the limit of 150,000,000"):
        read_image(tmp_path / "huge.png")


def test_resizing_is_antialiased():
    stripes = np.tile(np.array([255, 0, 0, 0], np.uint8), (64, 16))
    assert np.abs(resize(stripes, 4, 8)[:, 2:-2].astype(int) - 64).max() <= 1
