"""`spcl predict`: a model's answers for a folder of images."""

import csv
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spcl.commands.embed import RUN_KEYS, find_images, on_device
from spcl.commands.export import check_target
from spcl.config.keys import Keys
from spcl.datasets.categories import readable
from spcl.errors import UserError
from spcl.files import as_text, replacing
from spcl.images.decode import Unreadable
from spcl.models.class_names import count_classes
from spcl.models.reading import load_model

log = logging.getLogger(__name__)


def write_predictions(argument: str, images: Path, file: Path, keys: Keys, top: int, force: bool) -> str:
    """Returns a sentence that says what was written."""
    check_target(file, ".csv", force)
    answered = unreadable = 0
    with (
        replacing(file) as scratch,
        scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream,
    ):
        writer = csv.writer(stream, lineterminator="\n")
        for row in predict(argument, images, keys, top):
            if not answered + unreadable:
                writer.writerow(row)
            writer.writerow(map(as_text, row.values()))
            answered += row["error"] is None
            unreadable += row["error"] is not None
        if not answered:
            raise UserError(f"No image of {images} can be read, so nothing was written.")
    left_out = f" {unreadable:,} more could not be read, and its column error says why." if unreadable else ""
    return f"Wrote the answers for {answered:,} images to {file}.{left_out}"


def predict(argument: str, images: Path, keys: Keys, top: int) -> Iterator[dict[str, Any]]:
    """A row for each image, with its `top` classes. An unreadable file's row has only its `path` and `error`."""
    if top < 1:
        raise UserError("top is how many classes to give for each image, so it is at least 1.")
    folder, paths = find_images(images)
    model = load_model(argument, keys, RUN_KEYS)
    if not (count := count_classes(width := model.count_logits())):
        raise UserError(
            f"{model.name} has no trained head, so it cannot name a class. Train one with `spcl finetune MODEL "
            "images=FOLDER head=new`, or get its features with `spcl embed`."
        )
    log.info(f"{model.name}: {model.summary}. It sees {model.view['image_size']} px.")
    classes = model.history.classes or list(map(str, range(count)))
    ranks = ["", *(f"_{rank}" for rank in range(2, min(top, count) + 1))]
    columns = [name + rank for rank in ranks for name in ("prediction", "probability")]
    has_ids = any(readable(name) != name for name in classes)
    blank = dict.fromkeys(["path", *columns, *(["name"] if has_ids else []), "error"])
    is_multi_label = model.config.get("config", {}).get("problem_type") == "multi_label_classification"
    outputs = on_device(model, keys, with_head=True).stream([f"{folder}/{path}" for path in paths])
    for path, logits in zip(paths, outputs, strict=True):
        row = blank | {"path": path}
        if isinstance(logits, Unreadable):
            log.warning(f"Cannot read {path}: {logits}.")
            row["error"] = str(logits)
        elif not logits.isfinite().all():
            raise UserError(f"The logits of {model.name} for {path} are not finite. Check its weights.")
        else:
            best = logits.topk(len(ranks)).indices.tolist()
            probabilities = logits.sigmoid() if is_multi_label and width > 1 else logits.softmax(dim=0)
            for rank, index, probability in zip(ranks, best, probabilities[best].tolist(), strict=True):
                row[f"prediction{rank}"], row[f"probability{rank}"] = classes[index], round(probability, 6)
            if has_ids:
                row["name"] = readable(classes[best[0]])
        yield row
