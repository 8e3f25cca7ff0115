"""Carry out one order: `python -m spcl.scripts ORDER.json`. Every rule runs this, and so can you."""

import argparse
import logging
import sys
from importlib import import_module
from pathlib import Path

from spcl.errors import UserError, describe_failure
from spcl.files import read_json
from spcl.scripts.entries import make_entry

log = logging.getLogger("spcl")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("order", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--log", type=Path)
    arguments = parser.parse_args()
    order = read_json(arguments.order)
    try:
        _start_logging(order.get("label", "spcl"), arguments.log)
        if script := order.get("script"):
            import_module(f"spcl.scripts.{script}").run(order)
        elif not make_entry(order, arguments.threads, arguments.log):
            log.info("already in the store")
    except (UserError, OSError) as error:
        log.error(describe_failure(error))
        return 1
    except Exception:
        log.exception("failed")
        return 1
    return 0


def _start_logging(label: str, file: Path | None) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if file:
        handlers.append(logging.FileHandler(file, encoding="utf-8", errors="backslashreplace"))
    logging.basicConfig(format=f"%(asctime)s {label}: %(message)s", datefmt="%H:%M:%S", handlers=handlers)
    logging.raiseExceptions = False  # a full disk must not bury its own message
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    sys.exit(main())
