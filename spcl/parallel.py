"""Spread per-image work over threads. Pillow, OpenCV and hashlib release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from spcl.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")
CHUNK = 16


def map_in_order(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, what: str
) -> Iterator[Result]:
    """Like `map`, with progress. Only a few results wait in memory at a time."""

    def work(start: int) -> list[Result]:
        return [function(item) for item in items[start : start + CHUNK]]

    chunks = read_ahead(work, range(0, len(items), CHUNK), threads, 2 * threads + 1)
    return progress(chain.from_iterable(chunks), what, len(items))


def read_ahead(function: Callable[[Item], Result], items: Sequence[Item], threads: int, ahead: int) -> Iterator[Result]:
    """Like `map`, while threads work on this many items at a time."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == ahead:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
