"""The folder of --out, which may hold a user's own files, and an earlier comparison."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spcl.config.keys import Keys
from spcl.errors import UserError
from spcl.files import read_json
from spcl.outputs.ownership import OwnFiles
from spcl.outputs.previous import prune_folders, telling_moves
from spcl.paths import COMPARISON_FILE, COMPARISON_RECORDS, PREVIOUS, has_report

ALWAYS_WRITTEN = (COMPARISON_FILE, "report.html", "metrics.csv")
MADE_FROM_RESULTS = (*ALWAYS_WRITTEN, "README.md", "tables/", "figures/")


class ComparisonFiles(OwnFiles):
    settings_file, hidden_folder = COMPARISON_FILE, COMPARISON_RECORDS

    @property
    def listing(self) -> Path:
        """spcl 0.2 listed its files there."""
        return self.folder / f"{COMPARISON_RECORDS}.json"

    def listed(self) -> list[str]:
        return read_json(self.listing) if self.listing.exists() else []

    def of_last_report(self) -> list[str]:
        return [*self.unrecorded(), *filter(self.is_ours, self.names())]


def require_free(out: Path, names: Iterable[str] = ALWAYS_WRITTEN) -> None:
    """Refuse a user's file under one of `names`, or an edit to one of the last report's."""
    own = ComparisonFiles(out)
    own.require_free(sorted({*names, *own.names()}))


def require_inputs_kept(out: Path, models: Sequence[str], keys: Keys) -> None:
    """Refuse a model, or a path among the settings, that a new report in `out` would replace or move."""
    earlier = [(out / name).resolve() for name in ComparisonFiles(out).of_last_report()]
    # Images may lie beside a report, but not in its sub-folders.
    replaced = {path for file in earlier for path in (file, *file.parents) if out.resolve() in path.parents}
    values = [each for value in keys.values() for each in (value if isinstance(value, list) else [value])]
    paths = [part for value in values if isinstance(value, str) for part in (value, *value.split(","))]
    model_paths = [path for model in models for path in (model, model.rpartition(":")[2])]
    for argument in filter(None, (*model_paths, *paths)):
        path = Path(os.path.realpath(os.path.expanduser(argument)))  # noqa: PTH111 - never raises
        reads_inside = os.path.isdir(path) and (argument in model_paths or path != out.resolve())  # noqa: PTH112
        inside = [Path(os.path.realpath(each)) for each in path.iterdir()] if reads_inside else []
        if not replaced.isdisjoint([path, *inside]):
            raise UserError(
                f"{argument} is an input of this run, but an earlier run wrote it into {out}, and this one would "
                "replace it. Choose another --out."
            )


def require_no_class_hidden(out: Path, images: Path | None) -> None:
    """Among a data set's images, a report's own sub-folders are passed over, so they must not be a user's."""
    if images and out.resolve().is_relative_to(images.resolve()) and not has_report(out):
        for name in ("figures", PREVIOUS):
            if (out / name).exists():
                raise UserError(
                    f"{out / name} is among the images, and a report needs that name. Choose another --out."
                )


@contextmanager
def replacing_report(out: Path) -> Iterator[Path]:
    """Yield an empty folder of the same name, whose files go into `out` if the block succeeds.

    An earlier report moves to previous/, unless the new one has each of its models and results, unchanged.
    """
    own = ComparisonFiles(out)
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
        draft = Path(scratch, out.resolve().name)
        yield draft
        names = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        require_free(out, names)
        earlier = own.of_last_report()
        results = [name for name in earlier if not name.startswith(MADE_FROM_RESULTS)]
        has_all = set(earlier) <= set(names) and all(_content(out / name) == _content(draft / name) for name in results)
        if own.unrecorded() or not has_all:
            with telling_moves(out):
                own.retire(earlier)
            prune_folders(out, earlier)
        for name in names:
            own.copy_in(name, draft / name)
        own.listing.unlink(missing_ok=True)


def _content(file: Path) -> object:
    """safetensors writes its metadata in a random order, so two files of one model may differ in their bytes."""
    data = file.read_bytes()
    if file.suffix != ".safetensors":
        return data
    end_of_header = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end_of_header]), data[end_of_header:]
