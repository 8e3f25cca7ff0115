"""The paintings of a study's styled test sets."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from spcl.config.settings import Settings
from spcl.digests import digest_files
from spcl.errors import UserError
from spcl.images.listing import list_images
from spcl.paths import in_ascii, require_folder
from spcl.store.downloads import catalogue

GENERATED = ("mosaic", "stripes", "swirls")
MOST_PAINTINGS = 100
STYLE_ROLE = "style:"  # and a painting's name: a job's input that is a styled set


class Painting(NamedTuple):
    name: str  # letters, digits and underscores, since it becomes part of a metric's name
    identity: dict[str, Any]
    path: str | None = None


def choose_paintings(settings: Settings) -> list[Painting]:
    if settings.styles:
        return _own_paintings(settings.styles)
    if settings.paintings == "generated":
        return [Painting(name, {"generated": name}) for name in GENERATED]
    return [Painting(Path(file).stem, {"download": file}) for file in sorted(catalogue()["paintings"]["files"])]


def _own_paintings(folder: Path) -> list[Painting]:
    from spcl.images.decode import read_image  # planning with the usual paintings needs no NumPy
    from spcl.images.ranges import range_of_files

    require_folder(folder, "styles")
    files = list_images(folder)
    if not 1 <= len(files) <= MOST_PAINTINGS:
        raise UserError(
            f"styles={folder} holds {len(files)} images. Give 1 to {MOST_PAINTINGS}: each makes a test set."
        )
    paintings: dict[str, Painting] = {}
    for file, content in digest_files(folder, files).items():
        name = re.sub(r"[^a-z0-9]+", "_", in_ascii(Path(file).stem))[:40].strip("_") or "painting"
        if name in paintings:
            name += f"_{len(paintings) + 1}"
        pixel_range = range_of_files([folder / file])
        read_image(folder / file, pixel_range)  # a bad one stops the run before any result leaves
        identity = {"digest": content} | ({"pixel_range": list(pixel_range)} if pixel_range else {})
        paintings[name] = Painting(name, identity, str(folder / file))
    return list(paintings.values())
