"""Progress as plain log lines, which stay readable when jobs run side by side or under a scheduler."""

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 20
Item = TypeVar("Item")
log = logging.getLogger(__name__)


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and now and then log how far along they are and the time left."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    started = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            layout = "{desc}: {n}/{total}, {remaining} left" if total else "{desc}: {n}"
            log.info(tqdm.format_meter(done, total or 0, now - started, prefix=what, bar_format=layout))
