"""Pack one split's labelled images as a model is shown them for scoring, each straight from its file."""

from collections import Counter
from collections.abc import Sequence

from spcl.packs.originals import Record, open_originals
from spcl.packs.packed import UNLABELLED, as_png, write_compressed_pack, write_manifest
from spcl.packs.transform import Transform
from spcl.parallel import map_in_order
from spcl.store.tasks import Task


def run(task: Task) -> None:
    settings, threads = task.settings, task.options["threads"]
    originals, transform = open_originals(task, settings["split"]), Transform.of(settings)
    labelled = [record for record in originals.records if record.label != UNLABELLED]
    originals.records = take_sample(labelled, settings.get("most_images"), settings.get("least_of_a_class", 0))
    size, rows = transform.image_size, range(len(originals))
    manifest = originals.manifest(size)
    if not settings.get("has_pixels", True):
        write_manifest(task.out, manifest)
    elif settings["split"] == "val" or settings.get("most_images"):
        pngs = map_in_order(lambda row: as_png(transform(originals[row])), rows, threads, "Packing views")
        write_compressed_pack(task.out, manifest, size, pngs)
    else:  # every cell reads all of these, and a GPU would wait for them to be decoded
        originals.pack_views(task.out, manifest, transform, threads)


def take_sample(records: Sequence[Record], count: int | None, least_of_a_class: int) -> list[Record]:
    """The first `count`, which are sorted by digest and so random, and then more of any class that has too few."""
    taken = list(records[:count])
    sizes = Counter(record.label for record in taken)
    for record in records[len(taken) :]:
        if sizes[record.label] < least_of_a_class:
            sizes[record.label] += 1
            taken.append(record)
    return taken
