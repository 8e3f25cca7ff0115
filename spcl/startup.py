"""What each of spcl's own processes sets before it imports torch."""

import atexit
import gc
import os


def prepare_process() -> None:
    # Importing torch makes about a million objects. Searching them for garbage, also at exit, would take a third of a
    # short job's time. Young objects are collected as usual.
    gc.set_threshold(700, 10, 10_000)
    atexit.register(gc.freeze)
    # By default a thread spins for milliseconds while it waits for another, which a busy machine may have put aside.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
