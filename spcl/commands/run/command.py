"""Run Snakemake in this process, so that a signal to `spcl run` is one to Snakemake."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import BinaryIO

from snakemake.cli import main as snakemake

from spcl.commands.run.arguments import read_arguments
from spcl.commands.run.display import showing_progress
from spcl.runner.ending import print_ending
from spcl.runner.run import Run
from spcl.runner.watch import Watch
from spcl.runner.workflow import Workflow

LOG = "snakemake.log"
LAST_LINES = 15
STDERR = 2


def run(arguments: Sequence[str], retrain: Sequence[str], verbose: bool) -> int:
    """Returns the exit status. A dry run, or a flag such as --dag, prints what Snakemake prints."""
    words, command = read_arguments(arguments, retrain)
    logging.getLogger("snakemake").propagate = False  # it has handlers of its own
    started: Run | None = None
    with tempfile.TemporaryFile() as early:  # what Snakemake says until the run, and so its log's folder, is known
        with ExitStack() as stack:

            def start(watch: Watch) -> None:
                nonlocal started
                started, log = watch.run, watch.run.graph.logs / LOG
                if not verbose:
                    log.parent.mkdir(exist_ok=True)
                    log.write_bytes(_read_all(early))
                    stack.enter_context(_sending_errors_to(stack.enter_context(log.open("ab"))))
                stack.enter_context(showing_progress(watch, is_live=sys.stdout.isatty() and not verbose))

            if not verbose:
                stack.enter_context(_sending_errors_to(early))
            Workflow.command = replace(command, on_start=start)
            status = _exit_status(words)
        if isinstance(status, str):  # planning refused, and this is all that it has to say
            print(status, file=sys.stderr)
            return 1
        if started is None:
            sys.stderr.write(_read_all(early).decode(errors="backslashreplace"))
        elif not print_ending(started, has_failed=status != 0) and status and not verbose:
            log = started.graph.logs / LOG
            last = log.read_text(encoding="utf-8", errors="backslashreplace").splitlines()[-LAST_LINES:]
            print(f"\nThis is the end of {log}:", *last, sep="\n", file=sys.stderr)
    return status


def _exit_status(words: list[str]) -> int | str:
    try:
        snakemake(words)
    except SystemExit as stop:
        return stop.code or 0
    return 0


def _read_all(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


@contextmanager
def _sending_errors_to(file: BinaryIO) -> Iterator[None]:
    """Those of the jobs too, which inherit the descriptor."""
    sys.stderr.flush()
    before = os.dup(STDERR)
    os.dup2(file.fileno(), STDERR)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(before, STDERR)
        os.close(before)
