"""Spread per-image work over threads. Pillow, OpenCV and hashlib release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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

    def results() -> Iterator[Result]:
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[list[Result]]] = deque()
            for start in range(0, len(items), CHUNK):
                pending.append(pool.submit(work, start))
                if len(pending) > 2 * threads:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    return progress(results(), what, len(items))
