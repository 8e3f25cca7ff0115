"""Progress as a bar on a terminal, and elsewhere as plain log lines."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

SECONDS_BETWEEN_LINES = 20
Item = TypeVar("Item")
log = logging.getLogger(__name__)
_has_bars = ContextVar("has_bars", default=False)


@contextmanager
def showing_bars() -> Iterator[None]:
    """For a command's own process. Jobs that run side by side would draw over one another."""
    token = _has_bars.set(True)
    try:
        with logging_redirect_tqdm() if sys.stderr.isatty() else nullcontext():  # so that lines go above a bar
            yield
    finally:
        _has_bars.reset(token)


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and now and then log how far along they are and the time left."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    if _has_bars.get() and sys.stderr.isatty():
        yield from tqdm(items, what, total, leave=False, delay=1, dynamic_ncols=True)
        return
    started = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            layout = "{desc}: {n}/{total}, {remaining} left" if total else "{desc}: {n}"
            log.info(tqdm.format_meter(done, total or 0, now - started, prefix=what, bar_format=layout))
