"""The folder of --out, which may hold a user's own files. Only what an earlier run listed is ever replaced."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from spcl.errors import UserError
from spcl.files import read_json, write_json
from spcl.report.comparison import FILE
from spcl.study.receipts import remove_files

LISTING = ".spcl-evaluate.json"
ALWAYS_WRITTEN = (FILE, "report.html", "metrics.csv")


def require_free(out: Path, names: Iterable[str] = ALWAYS_WRITTEN) -> None:
    ours = _listed(out)
    if taken := [name for name in names if (out / name).exists() and name not in ours]:
        raise UserError(f"{out} has a {taken[0]} that spcl evaluate did not write. Choose another folder for --out.")


@contextmanager
def replacing_report(out: Path) -> Iterator[Path]:
    """Yield an empty folder of the same name, whose files take the earlier report's place if the block succeeds."""
    with tempfile.TemporaryDirectory(prefix=".", dir=out) as scratch:
        draft = Path(scratch, out.resolve().name)
        yield draft
        names = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        require_free(out, names)
        earlier = _listed(out)
        write_json(out / LISTING, sorted({*earlier, *names}))  # whatever a kill now leaves is still known as ours
        remove_files(out, earlier)
        for name in names:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(out / name)
        write_json(out / LISTING, names)


def _listed(out: Path) -> list[str]:
    names = read_json(out / LISTING) if (out / LISTING).exists() else []
    return [name for name in names if (out / name).resolve().is_relative_to(out.resolve())]
