"""Miniature data sets in the real layouts, from generated pixels, and a way to pack them without Snakemake.

Each writer returns the folder to give to its setting: images=, imagenette=, stl10= or imagenet=.
"""

import importlib
import io
import tarfile
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
from PIL import Image
from scipy.io import savemat

from spcl.config.datasets import OWN_IMAGES
from spcl.config.keys import to_settings
from spcl.config.settings import Settings
from spcl.datasets.base import describe_source
from spcl.datasets.imagenette import IMAGENETTE_CLASSES
from spcl.datasets.shapes import SHAPE_CLASSES
from spcl.files import read_json, write_json
from spcl.images.decode import resize
from spcl.jobs.data_jobs import DataJobs
from spcl.packs.drawing import draw_shape
from spcl.packs.packed import read_pack
from spcl.packs.transform import Transform
from spcl.store.entries import RECORD
from spcl.store.tasks import Task

STL10_CLASSES = ["airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck"]
IMAGENET_CLASSES = ["n02869837", "n01749939", "n02488291"]  # unsorted, as CMC's list is
IMAGENET_LAYOUTS = ("sorted", "devkit", "kaggle", "archives")


def picture(label, seed, height=36, width=48):
    """An image whose outline depends on `label`, and its mask of 0 and 255. No two seeds look alike."""
    random = np.random.default_rng([label, *seed])
    pixels, mask = draw_shape(SHAPE_CLASSES[label % len(SHAPE_CLASSES)], 48, random)
    blotches = resize(random.integers(0, 256, (8, 8, 3), np.uint8), height, width)
    pixels = resize(pixels, height, width) // 2 + blotches // 2
    return pixels, np.where(resize(mask, height, width) > 127, 255, 0).astype(np.uint8)


def save(pixels, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)


def write_photos(folder, masks=None, classes=("cat", "dog", "owl"), train=8, val=3, suffix=".png"):
    """train/ and val/ with that many images a class; with val=0, class folders alone."""
    for part, (split, count) in enumerate([("train" if val else "", train), ("val", val)]):
        for label, name in enumerate(classes):
            for number in range(count):
                pixels, mask = picture(label, (part, number))
                save(pixels, folder / split / name / f"{number}{suffix}")
                if masks:
                    save(mask, masks / split / name / f"{number}.png")
    return folder


def write_clips(folder, clips=8, frames=12):
    """A camera that pans, so that each frame is like the next, and the last unlike the first."""
    for clip in range(clips):
        scene = picture(clip, (3, clip), 96, 96)[0]
        for frame in range(frames):
            save(scene[16:80, frame : frame + 64], folder / f"c{clip % 2}" / f"{clip}_{frame}.png")
    return folder


def touch(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def assert_same(found, clean):
    for role in ("train", "val", "masks"):
        ours, theirs = getattr(found, role), getattr(clean, role)
        np.testing.assert_array_equal(ours.pixels, theirs.pixels)
        np.testing.assert_array_equal(ours.manifest.labels, theirs.manifest.labels)
        np.testing.assert_array_equal(ours.manifest.sizes, theirs.manifest.sizes)


def rewrite(folder, change=lambda image: image, suffix=".png", **options):
    for path in sorted(folder.rglob("*.png")):
        with Image.open(path) as image:
            changed = change(image.copy())
        path.unlink()
        save(changed, path.with_suffix(suffix), **options)


def write_imagenette(folder, train=4, val=2):
    write_photos(folder / "imagenette2", classes=IMAGENETTE_CLASSES, train=train, val=val, suffix=".JPEG")
    return folder / "imagenette2"


def write_stl10(folder, train=30, test=20, unlabelled=20):
    """Counts are totals. Image n of a part is `picture(n % 10, (part, n), 96, 96)`."""
    root = folder / "stl10_binary"
    root.mkdir(parents=True)
    (root / "class_names.txt").write_text("\n".join(STL10_CLASSES) + "\n")
    for part, (name, count) in enumerate([("train", train), ("test", test), ("unlabeled", unlabelled)]):
        images = (picture(number % 10, (part, number), 96, 96)[0] for number in range(count))
        planes = (image[:, :, channel].tobytes(order="F") for image in images for channel in range(3))
        (root / f"{name}_X.bin").write_bytes(b"".join(planes))
        if name != "unlabeled":
            (root / f"{name}_y.bin").write_bytes(bytes(number % 10 + 1 for number in range(count)))
    return root


def write_imagenet(folder, layout="sorted", classes=IMAGENET_CLASSES, train=8, val=2):
    """Also writes `folder / "classes.txt"` for imagenet_classes=, and one class that it does not list."""
    wnids = [*classes, "n09999999"]
    training = {
        wnid: {f"{wnid}_{n}.JPEG": _jpeg(picture(label, (0, n))[0]) for n in range(train)}
        for label, wnid in enumerate(wnids)
    }
    truth = {f"ILSVRC2012_val_{n + 1:08d}": n % len(wnids) for n in range(val * len(wnids))}
    flat = {f"{name}.JPEG": _jpeg(picture(label, (1, n))[0]) for n, (name, label) in enumerate(truth.items())}

    # The devkit's ids follow neither the sorted order nor the order of the list.
    ids = [(label + 1) % len(wnids) + 1 for label in range(len(wnids))]
    synsets = np.array(sorted(zip(ids, wnids, strict=True)), [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat(meta := io.BytesIO(), {"synsets": synsets[:, None]})
    lines = "".join(f"{ids[label]}\n" for label in truth.values())
    devkit = {
        "ILSVRC2012_devkit_t12/data/meta.mat": meta.getvalue(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": lines.encode(),
    }

    base = "ILSVRC/Data/CLS-LOC/" if layout == "kaggle" else ""
    files = {f"{base}train/{w}/{name}": data for w in wnids for name, data in training[w].items()}
    if layout == "sorted":
        files |= {f"val/{wnids[label]}/{name}.JPEG": flat[f"{name}.JPEG"] for name, label in truth.items()}
    elif layout == "archives":
        files = {
            "ILSVRC2012_img_train.tar": tar({f"{wnid}.tar": tar(training[wnid]) for wnid in wnids}),
            "ILSVRC2012_img_val.tar": tar(dict(reversed(flat.items()))),
            "ILSVRC2012_devkit_t12.tar.gz": tar(devkit, "w:gz"),
        }
    else:
        rows = "".join(f"{name},{wnids[label]} 1 2 30 40 \n" for name, label in reversed(truth.items()))
        files |= {f"{base}val/{name}": data for name, data in flat.items()}
        files |= (
            devkit if layout == "devkit" else {"LOC_val_solution.csv": f"ImageId,PredictionString\n{rows}".encode()}
        )
    for name, data in (files | {"classes.txt": "\n".join(classes).encode()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def write_ood(folder, names):
    """Images under these paths of the benchmark's."""
    for number, name in enumerate(names):
        save(picture(number, (7, number), 224, 224)[0], folder / name)
    return folder


def write_cgn(run, labels):
    """As CGN's generator does, with `labels` as rows of three ImageNet class numbers."""
    lines = [",im_name,shape_cls,texture_cls,bg_cls"]
    for number, three in enumerate(labels):
        save(picture(number, (8, number), 32, 32)[0], run / "ims" / f"run_{number:07d}_x_gen.jpg")
        lines.append(f"{number},run_{number:07d},{','.join(map(str, three))}")
    (run / "labels.csv").write_text("\n".join(lines) + "\n")
    return run


def _jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def tar(files, mode="w"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def run_job(job, store, threads=1):
    """Run a job after its inputs, unless `store` has it. Returns its folder, with summary.json in it."""
    inputs = {role: run_job(other, store, threads) for role, other in job.inputs.items()}
    out = store / job.stage / job.key
    if not (out / "summary.json").exists():
        out.mkdir(parents=True, exist_ok=True)
        task = Task(
            Settings().pick(*job.off) | job.settings, {**job.options, "threads": threads, "device": "cpu"}, inputs, out
        )
        summary = importlib.import_module(f"spcl.scripts.{job.stage}").run(task)
        write_json(out / RECORD, {"format": 1, "jobs": [{"settings": job.settings}], "summary": summary})
        write_json(out / "summary.json", summary)
    return out


def plan(name=OWN_IMAGES, least_images=None, **keys):
    settings = to_settings({"stored_size": 16, **keys})
    return DataJobs(
        describe_source(name, settings, remember=False), settings, checks_masks=True, least_images=least_images or {}
    )


def held_out(jobs, side=16):
    """The job that packs the held-out images, each whole."""
    return jobs.views("val", asdict(Transform(side, 1, "bicubic", "squash"))) if jobs.source.val_images else None


def pack(store, name=OWN_IMAGES, least_images=None, **keys):
    """The packs `train`, `val` and `masks` of a data set, its index's `summary`, and the planner's `notes`."""
    jobs = plan(name, least_images, **keys)
    packs = {
        "train": jobs.train,
        "val": held_out(jobs, keys.get("stored_size", 16)),
        "masks": jobs.source.has_masks and jobs.masks,
    }
    return SimpleNamespace(
        notes=" ".join(describe_source(name, to_settings(keys), remember=False).notes),
        summary=read_json(run_job(jobs.index, store) / "summary.json"),
        **{role: read_pack(run_job(job, store)) if job else None for role, job in packs.items()},
    )
