"""A cell's training log as TensorBoard curves. They are a view of training.csv, and can always be made again."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from spcl.outputs.cells import Cell

CURVES = "tensorboard"  # within a study's folder
EVENTS = "events.out.tfevents.{}.spcl"


def curves_folder(study: Path, cell: Cell) -> Path:
    return study / CURVES / cell.folder.removeprefix("cells/")


def remove_curves(folder: Path) -> None:
    for file in folder.glob(EVENTS.format("*")):
        file.unlink(missing_ok=True)


class Curves:
    """Starts each folder afresh, so that a resumed run shows no epoch twice."""

    def __init__(self, folders: Iterable[Path], rows: Iterable[Mapping[str, Any]] = ()) -> None:
        self.files = [folder / EVENTS.format(time.time_ns()) for folder in folders]
        for file in self.files:
            remove_curves(file.parent)
        self.add(*rows)

    def add(self, *rows: Mapping[str, Any]) -> None:
        if not (self.files and rows):
            return
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = [Event(wall_time=time.time(), step=int(row["epoch"])) for row in rows]
        for event, row in zip(events, rows, strict=True):
            for name in sorted(set(row) - {"epoch", "collapsed"}):
                with suppress(ValueError):  # it is a word, or it is blank in this epoch
                    number = float(row[name])
                    event.summary.value.add(tag=name, simple_value=number)
        for file in self.files:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as opened:
                for event in events:
                    RecordWriter(opened).write(event.SerializeToString())
