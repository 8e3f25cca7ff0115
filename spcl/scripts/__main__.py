"""Run one job from its spec: `python -m spcl.scripts SPEC.json`. Every rule runs this, and so can you."""

import argparse
import atexit
import logging
import os
from importlib import import_module
from pathlib import Path

from spcl.errors import UserError, describe_failure
from spcl.files import read_json
from spcl.runner.job_logs import Formatter
from spcl.runner.publish import finish_job
from spcl.startup import prepare_process
from spcl.store.execute import Spec, make_entry

log = logging.getLogger("spcl")


def run_spec(spec: Spec, threads: int = 1, log_file: Path | None = None) -> None:
    if script := spec.get("script"):  # it works on the study's folder, and has no entry in the store
        import_module(f"spcl.scripts.{script}").run(spec)
        return
    if not make_entry(spec, threads, log_file):
        log.info("already in the store")
    finish_job(spec)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--log", type=Path)
    arguments = parser.parse_args()
    spec = read_json(arguments.spec)
    try:
        _start_logging(spec.get("label", "spcl"), arguments.log)
        run_spec(spec, arguments.threads, arguments.log)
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
    for handler in handlers:
        handler.setFormatter(Formatter(label))
    logging.basicConfig(handlers=handlers)
    logging.raiseExceptions = False  # a full disk must not bury its own message
    log.setLevel(logging.INFO)


if __name__ == "__main__":
    prepare_process()
    status = main()
    atexit._run_exitfuncs()
    os._exit(status)  # sooner than freeing every object
