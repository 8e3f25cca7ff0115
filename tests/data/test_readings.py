"""What no single file can say is decided for the whole data set: its splits, its range, and its masks' form."""

import shutil

import cv2
import matplotlib.image
import numpy as np
import pytest
from miniatures import assert_same, pack, picture, plan, rewrite, save, touch, write_clips, write_photos
from PIL import Image
from scipy import ndimage

from spcl.errors import UserError
from spcl.images.decode import decode_image
from spcl.images.layouts import list_folder


@pytest.fixture
def images(tmp_path):
    return write_photos(tmp_path / "photos", tmp_path / "masks", classes=("cat", "dog"), train=3, val=1)


@pytest.fixture
def masks(images):
    return images.with_name("masks")


@pytest.fixture
def packed(tmp_path, images, masks):
    return lambda **keys: pack(tmp_path / "store", images=images, masks=masks, **keys)


def with_classes(root, *folders):
    return touch(root, *(f"{folder}/{name}/0.jpg" for folder in folders for name in ("cat", "dog")))


def folders_of(entries):
    return {entry.path.split("/")[0] for entry in entries}


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", "test_set"),
        ("Train Images", "Test Images"),
        ("TrainData", "ValData", "TestData"),
        ("train2017", "val2017", "test2017"),
        ("trainset", "testset"),
        ("train", "dev", "unused"),
        ("train", "hold-out"),
        ("trainval", "test"),
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"),
        ("train/images", "val/images"),
    ],
    ids=" ".join,
)
def test_the_first_folder_is_trained_on_and_the_second_held_out(tmp_path, names):
    listing = list_folder(with_classes(tmp_path, *names))
    assert listing.classes == ["cat", "dog"]
    assert [folders_of(listing.train), folders_of(listing.val)] == [{name.split("/")[0]} for name in names[:2]]


def test_other_names_for_splits_pack_as_the_usual_ones_do_and_a_note_says_so(images, masks, packed):
    clean = packed()
    for root in (images, masks):
        (root / "train").rename(root / "training_set")
        (root / "val").rename(root / "test_set")
    assert_same(packed(), clean)
    assert "training_set/ is trained on, and test_set/ held out" in packed().notes


@pytest.mark.parametrize(
    "names", [("a", "b"), ("2021", "2022", "2023"), ("train_a", "train_b", "test"), ("train_x", "test_1", "test_2")]
)
def test_splits_whose_roles_are_unclear_are_refused_until_they_are_named(tmp_path, names):
    with pytest.raises(UserError, match="split_folders=TRAIN,HELD_OUT"):
        list_folder(with_classes(tmp_path, *names))
    listing = list_folder(tmp_path, (names[1], names[0]))
    assert (folders_of(listing.train), folders_of(listing.val)) == ({names[1]}, {names[0]})
    assert list_folder(tmp_path, ("none",)).classes == sorted(names)
    with pytest.raises(UserError, match="split_folders names nowhere/"):
        list_folder(tmp_path, (names[0], "nowhere"))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("x_train/a/0.jpg x_train/b/0.jpg x_test/0.jpg", "do not pair up"),
        ("training_set/A/0.jpg training_set/B/0.jpg test_set/a/0.jpg test_set/b/0.jpg", "do not pair up"),
        ("trainA/0.jpg trainB/0.jpg testA/0.jpg testB/0.jpg", "do not pair up"),
        ("tr/a/0.jpg tr/b/0.jpg te/a/0.jpg te/b/0.jpg extra/0.jpg", "hold the same classes"),
        ("images/train/0.jpg images/val/0.jpg masks/train/0.png masks/val/0.png", "hardly classes"),
        ("images/0.jpg masks/0.png", "hardly classes"),
        (" ".join(f"{d}/{s}/{c}/0.jpg" for d in "xy" for s in ("train", "test") for c in "ab"), "look like data sets"),
        ("a/train/0.jpg a/test/0.jpg b/train/0.jpg b/test/0.jpg c/test/0.jpg", "c/ has none to train on"),
    ],
)
def test_folders_that_are_no_classes_are_never_read_as_classes(tmp_path, paths, message):
    with pytest.raises(UserError, match=message):
        list_folder(touch(tmp_path, *paths.split()))


def test_folders_and_links_that_would_not_be_read_are_no_fault(images):
    touch(images, "val_annotations/a.xml", "wandb/log.txt")
    (images / "val").rename(images / "test")
    for link in ("checkpoints", "wandb/latest-run"):
        (images / link).symlink_to("nowhere")
    assert folders_of(list_folder(images).val) == {"test"}


def test_named_splits_reach_the_packs(images, masks, packed):
    clean = packed()
    for root in (images, masks):
        (root / "train").rename(root / "site a")
        (root / "val").rename(root / "site b")
    assert_same(packed(split_folders="site a,site b"), clean)


def test_splits_within_class_folders_are_kept(tmp_path):
    touch(tmp_path, "cat/rejects/0.jpg")
    listing = list_folder(
        touch(tmp_path, *(f"{c}/{s}/0.jpg" for c in ("cat", "dog", "owl") for s in ("train", "test")))
    )
    assert listing.classes == ["cat", "dog", "owl"]
    assert [entry.path for entry in listing.val] == ["cat/test/0.jpg", "dog/test/0.jpg", "owl/test/0.jpg"]
    assert all("/train/" in entry.path for entry in listing.train)


@pytest.mark.parametrize(
    "paths",
    [
        [f"{name}/0.jpg" for name in ("bullet_train", "test_tube", "valley", "cat", "dog", "owl", "rat")],
        ["a/0.jpg", "b/0.jpg", "c/0.jpg", *(f"{k}_station/{p}/0.jpg" for k in ("train", "bus") for p in ("in", "out"))],
        ("cat/images/0.jpg", "dog/images/0.jpg"),
        ("cat/siamese/0.jpg", "cat/tabby/0.jpg", "dog/pug/0.jpg", "dog/collie/0.jpg"),
        [f"{name}/{time}/0.jpg" for name in ("cat", "dog", "owl", "rat") for time in ("day", "night")],
    ],
)
def test_classes_that_only_resemble_splits_stay_classes(tmp_path, paths):
    assert list_folder(touch(tmp_path, *paths)).classes == sorted({path.split("/")[0] for path in paths})


@pytest.mark.parametrize("name", ["val", "train/dog", "val/dog", "train/st. bernard"])
@pytest.mark.parametrize("mount_point", [False, True])
def test_a_link_to_a_disk_that_is_not_mounted_is_refused(tmp_path, images, name, mount_point):
    shutil.rmtree(images / name, ignore_errors=True)
    if mount_point:
        (tmp_path / "disk").mkdir()
    (images / name).symlink_to(tmp_path / "disk")
    with pytest.raises(UserError, match=rf"photos/{name} .*[Mm]ount"):
        list_folder(images)


def test_an_empty_val_is_refused_but_an_empty_class_or_a_broken_link_to_a_text_is_not(images):
    (images / "train/owl").mkdir()
    (images / "notes.txt").symlink_to("nowhere")
    assert "There are no images in train/owl/." in list_folder(images).notes
    for file in list(images.glob("val/*/*")):
        file.unlink()
    with pytest.raises(UserError, match="val has no images"):
        list_folder(images)


def test_a_rare_class_is_named(tmp_path):
    photos = write_photos(tmp_path / "photos", classes=("cat", "dog", "owl"), train=16, val=0)
    for name, kept in (("dog", 4), ("owl", 3)):
        for file in sorted(photos.rglob(f"{name}/*"))[kept:]:
            file.unlink()
    assert "few images (as few as 3, where the largest has 16): owl." in pack(tmp_path / "store", images=photos).notes


def test_a_class_whose_images_are_all_skipped_is_refused(tmp_path, images):
    touch(images, "train/owl/0.jpg")
    with pytest.raises(UserError, match=r"no readable image to train on.*\n  owl"):
        pack(tmp_path / "store", images=images, skip_unreadable=True)


def test_a_class_with_no_held_out_image_is_named(tmp_path, images, packed):
    shutil.rmtree(images / "val/dog")
    assert "No held-out image is of dog" in packed().notes and packed().summary["unscored"] == ["dog"]
    save(picture(2, (0,))[0], images / "train/owl/0.png")
    assert "No held-out image is of owl" in pack(tmp_path / "store", images=images / "train").notes


@pytest.mark.parametrize("key", ["masks", "styles"])
def test_another_settings_pictures_are_not_taken_for_a_class(tmp_path, key):
    touch(tmp_path, "cat/0.jpg", "dog/0.jpg", "more/0.png")
    with pytest.raises(UserError, match=f"{key}=.* lies inside images="):
        plan(images=tmp_path, **{key: tmp_path / "more"})


@pytest.mark.parametrize("size", [(1, 20_000), (20_000, 1), (2, 5000)])
def test_a_sliver_is_refused_or_skipped(images, packed, size):
    clean, key = packed(), plan(images=images).train.key
    save(np.zeros(size, np.uint8), images / "val/cat/sliver.png")
    with pytest.raises(UserError, match=rf"sliver.png: {size[1]} × {size[0]} has one side over 100 times"):
        packed()
    assert_same(packed(skip_unreadable=True), clean)
    assert plan(images=images).train.key == key


def grey(image):
    return np.asarray(image.convert("L"))


def stretched(bits, dtype=np.uint16):
    return lambda image: np.rint(grey(image) * ((2**bits - 1) / 255)).astype(dtype)


DEPTHS = {
    "11": ({"change": stretched(11)}, "0,2047"),
    "8 in 16": ({"change": stretched(8)}, "0,255"),
    "10": ({"change": stretched(10)}, "0,1023"),
    "12": ({"change": stretched(12)}, "0,4095"),
    "12 by shifting": ({"change": lambda image: grey(image).astype(np.uint16) * 16}, "0,4095"),
    "14 as tiff": ({"change": stretched(14), "suffix": ".tif"}, "0,16383"),
    "12 as pgm": ({"change": stretched(12), "suffix": ".pgm"}, "0,4095"),
    "12 in 32": ({"change": stretched(12, np.int32), "suffix": ".tif"}, "0,4095"),
    "floats to 255": ({"change": lambda image: grey(image).astype(np.float32), "suffix": ".tif"}, "0,255"),
}


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_images_pack_as_their_eight_bits_do(images, packed, depth):
    rewrite(images, grey)
    clean, (form, expected) = packed(), DEPTHS[depth]
    rewrite(images, **form)
    assert_same(packed(), clean)
    assert f"pixel_range={expected}." in packed().notes


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_twelve_bits_of_colour(images, packed, suffix):
    clean = packed()
    for path in sorted(images.rglob("*.png")):
        colours = cv2.imread(str(path)).astype(np.uint16) * 16
        path.unlink()
        cv2.imwrite(str(path.with_suffix(suffix)), colours)
    assert_same(packed(), clean)


def test_a_split_of_fewer_bits_than_the_other_is_refused(images, packed):
    rewrite(images / "train", stretched(16))
    rewrite(images / "val", stretched(10))
    with pytest.raises(UserError, match="and a held-out one"):
        packed()


def test_a_deep_tiff_whose_zero_is_white_is_refused(images, packed):
    save(np.zeros((36, 48), np.uint16), images / "val/cat/x.tif", tiffinfo={262: 0})
    with pytest.raises(UserError, match=r"x\.tif: it has more than 8 bits, with 0 as white"):
        packed()


@pytest.mark.parametrize("opaque", [4095, 65535])
def test_deep_colour_keeps_its_transparency(opaque):
    data = cv2.imencode(".png", np.array([[[160, 320, 480, opaque], [0, 0, 0, 0]]], np.uint16))[1].tobytes()
    assert decode_image(data, (0, 4095))[0].tolist() == [[[30, 20, 10], [255, 255, 255]]]


def test_a_dark_image_stays_dark_among_bright_ones(images, packed):
    rewrite(images, stretched(12))
    save(np.tile(np.array([0, 160], np.uint16), (36, 24)), images / "val/cat/0.png")
    found = packed().val
    assert found.pixels[found.manifest.paths.index("val/cat/0.png")].max() <= 10 < 150 < found.pixels[:].max()


def test_a_hot_pixel_is_refused_until_the_range_is_given(images, packed):
    rewrite(images, grey)
    clean = packed()
    rewrite(images, stretched(10))
    save(np.array([[0, 65535]], np.uint16).repeat(48, 0).repeat(24, 1)[:36], images / "val/cat/0.png")
    with pytest.raises(UserError, match=r"values from 0 to 65535.*pixel_range=BLACK,WHITE"):
        packed()
    found = packed(pixel_range="0,1023")
    np.testing.assert_array_equal(found.train.pixels, clean.train.pixels)
    assert "1 images have values outside pixel_range" in found.notes


@pytest.mark.parametrize("offset", [-1000, 29_000])
def test_values_away_from_zero_span_their_own_range(images, packed, offset):
    rewrite(images, lambda image: grey(image).astype(np.int32) * 4 + offset, ".tif")
    pixels = packed().train.pixels
    assert pixels.min() < 40 and pixels.max() > 215


def test_a_full_range_and_ordinary_masks_add_nothing_to_a_key(images, masks):
    rewrite(images, stretched(16))
    rewrite(masks, lambda mask: np.asarray(mask) // 255 * 200)
    jobs = plan(images=images, masks=masks)
    assert "readings" not in jobs.train.settings and "mask_reading" not in jobs.masks.settings
    told = plan(images=images, masks=masks, pixel_range="0,65535", mask_object="light")
    assert told.masks.key == jobs.masks.key != plan(images=images, masks=masks, pixel_range="0,60000").masks.key


def labels(numbers, dtype=np.uint8, rim=None, ground=0):
    """Each mask takes the next of `numbers`."""
    numbers = iter(numbers * 10)

    def change(mask):
        inside = np.asarray(mask) > 0
        values = np.where(inside, next(numbers), ground)
        if rim is not None:
            values[ndimage.binary_dilation(inside, iterations=2) & ~inside] = rim
        return values.astype(dtype)

    return change


def coloured(ground, *inks):
    inks = iter(inks * 10)
    return lambda mask: np.where(np.asarray(mask)[..., None] > 0, next(inks), ground).astype(np.uint8)


def with_alpha(corner, rest=255):
    def change(mask):
        pixels = np.array(mask.convert("RGBA"))
        pixels[..., 3], pixels[0, 0, 3] = rest, corner
        return pixels

    return change


def instances(mask):
    rows, columns = np.indices((mask.height, mask.width))
    return ((np.asarray(mask) > 0) * (300 + rows // 9 * 70 + columns // 12 * 7)).astype(np.uint16)


MASK_FORMS = {
    "class numbers": {"change": labels([1, 2, 7])},
    "class numbers with void": {"change": labels([1, 2, 20], rim=255)},
    "one class with void": {"change": labels([1], rim=255)},
    "large class numbers": {"change": labels([3, 90, 150])},
    "spread greys": {"change": labels([85, 170, 255])},
    "0 and 100": {"change": labels([100])},
    "16 bits": {"change": labels([1, 5, 600], np.uint16)},
    "16 bits with void": {"change": labels([1, 2], np.uint16, rim=65535)},
    "void of -1": {"change": labels([1, 2], np.int32, rim=-1), "suffix": ".tif"},
    "floats": {"change": labels([1, 2, 3], np.float32), "suffix": ".tif"},
    "instances": {"change": instances},
    "class numbers as rgb": {"change": lambda mask: Image.fromarray(labels([4])(mask)).convert("RGB")},
    "nearly opaque": {"change": with_alpha(254)},
    "one transparent pixel": {"change": with_alpha(0)},
    "half transparent throughout": {"change": with_alpha(100, 100)},
    "viridis": {"change": coloured((68, 1, 84), (253, 231, 37))},
    "viridis with classes": {"change": coloured((68, 1, 84), (253, 231, 37), (33, 145, 140))},
    "jet": {"change": coloured((0, 0, 127), (127, 0, 0))},
    "red on white": {"change": coloured((255, 255, 255), (255, 0, 0))},
}


@pytest.mark.parametrize("form", MASK_FORMS)
def test_masks_pack_as_black_and_white_ones_do(masks, packed, form):
    clean = packed()
    rewrite(masks, **MASK_FORMS[form])
    assert_same(packed(), clean)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_masks_saved_by_matplotlib(masks, packed, suffix):
    clean = packed()
    for path in sorted(masks.rglob("*.png")):
        values = np.asarray(Image.open(path)).repeat(4, 0).repeat(4, 1)
        path.unlink()
        matplotlib.image.imsave(path.with_suffix(suffix), values)
    assert np.abs(packed().masks.pixels.astype(int) - clean.masks.pixels).mean() < 1


def blurred(mask):
    return ndimage.gaussian_filter(np.asarray(mask), 1.5)


SOFT_FORMS = {
    "blurred": blurred,
    "never quite black": lambda mask: blurred(mask).clip(2),
    "specks": lambda mask: np.maximum(
        mask, np.random.default_rng(0).choice(3, (36, 48), p=(0.9, 0.05, 0.05)).astype("u1")
    ),
    "votes of five": lambda mask: np.rint(blurred(mask) / 51).astype(np.uint8) * 51,
    "trimap": labels([255], rim=127),
}


@pytest.mark.parametrize("form", SOFT_FORMS)
def test_soft_masks_are_not_taken_for_class_numbers(images, masks, form):
    rewrite(masks, SOFT_FORMS[form])
    assert "mask_reading" not in plan(images=images, masks=masks).masks.settings


def test_class_numbers_whose_void_was_blurred_by_resizing_keep_their_object(masks, packed):
    clean = packed().masks.pixels > 127
    rewrite(masks, lambda mask: Image.fromarray(labels([3], rim=255)(mask.resize((192, 144), 0))).resize((96, 72), 2))
    found = packed().masks.pixels > 127
    assert (found & clean).sum() == clean.sum() > 0.7 * found.sum()


def test_a_mix_of_class_numbers_and_soft_masks_is_refused_and_light_means_the_threshold(images, masks):
    rewrite(masks / "train/cat", blurred)
    rewrite(masks / "train/dog", labels([2]))
    with pytest.raises(UserError, match="3 look like class numbers and 3 like soft"):
        _ = plan(images=images, masks=masks).index
    assert "mask_reading" not in plan(images=images, masks=masks, mask_object="light").masks.settings


@pytest.mark.parametrize(
    ("change", "message", "setting"),
    [
        (lambda mask: 255 - np.asarray(mask), "mask_object=dark for black on white", "dark"),
        (lambda mask: 1 - np.asarray(mask) // 255, "mask_object=dark for black on white", "dark"),
        (labels([1], rim=3, ground=2), r"as in mask_object=1\. They hold 2 on", "1"),
        (labels([2], ground=1), r"as in mask_object=2\.", "2"),
        (labels([0, 4], ground=255), "mask_object=", "0,4"),
    ],
    ids=["inverted", "inverted 0 and 1", "trimap", "1 and 2", "background of 255"],
)
def test_masks_that_could_mean_either_are_refused_with_the_setting(masks, packed, change, message, setting):
    clean = packed()
    rewrite(masks, change)
    with pytest.raises(UserError, match=message):
        packed()
    assert_same(packed(mask_object=setting), clean)


def test_objects_that_fill_the_edge_are_read_once_that_is_confirmed(masks, packed):
    rewrite(masks, lambda mask: 255 - np.asarray(mask))
    assert packed(mask_object="light").masks.pixels[:, 0, 0, 0].tolist() == [255] * 6


@pytest.mark.parametrize(("value", "message"), [(0, "all blank"), (255, "all object")])
def test_masks_that_mark_nothing_are_refused(masks, packed, value, message):
    rewrite(masks, lambda mask: np.full_like(mask, value))
    with pytest.raises(UserError, match=message):
        packed()


def test_a_number_that_no_mask_has_is_refused(packed):
    with pytest.raises(UserError, match="all blank"):
        packed(mask_object="7")


def test_the_held_out_masks_are_judged_apart_and_only_when_needed(images, masks):
    rewrite(masks / "val", lambda mask: 255 - np.asarray(mask))
    jobs = plan(images=images, masks=masks)
    with pytest.raises(UserError, match=r"cues and fusion need.*mask_object=dark"):
        _ = jobs.val_masks


@pytest.mark.parametrize("tuning", [False, True])
def test_a_videos_frames_stay_on_one_side(tmp_path, tuning):
    found = pack(tmp_path / "store", images=write_clips(tmp_path / "video", frames=20), tuning=tuning)
    train, val = ({path.split("/")[1][0] for path in each.manifest.paths} for each in (found.train, found.val))
    assert not train & val and found.summary["duplicates"] == []
    assert np.bincount(found.val.manifest.labels).tolist() == [20, 20]


def test_clips_from_a_still_camera_are_held_out_whole_though_each_is_above_the_share(tmp_path):
    for clip in range(4):
        for frame in range(5):
            save(picture(clip, (3, clip))[0] // 2 + frame, tmp_path / f"video/c{clip % 2}/{clip}_{frame}.png")
    found = pack(tmp_path / "store", images=tmp_path / "video")
    assert np.bincount(found.val.manifest.labels).tolist() == [5, 5] and found.summary["duplicates"] == []


def test_a_share_far_from_the_one_asked_for_is_stated(tmp_path):
    images = write_clips(tmp_path / "video", clips=2, frames=20)
    for label in range(2):
        save(picture(label, (5, 5))[0], images / f"c{label}/still.png")
    assert "which came to 4.8%" in pack(tmp_path / "store", images=images).summary["split"]
