"""A job's log, as the job writes it and as the terminal reads it back."""

import logging
import re
from pathlib import Path
from typing import NamedTuple

MARKS = {logging.WARNING: "warning", logging.ERROR: "error"}
_RECORD = re.compile(r"^\d\d:\d\d:\d\d \S+: (?:(warning|error): )?", re.MULTILINE)


class Message(NamedTuple):
    kind: str | None  # one of MARKS
    text: str


class Formatter(logging.Formatter):
    def __init__(self, label: str) -> None:
        super().__init__(datefmt="%H:%M:%S")
        self.label = label

    def format(self, record: logging.LogRecord) -> str:
        mark = f"{MARKS[record.levelno]}: " if record.levelno in MARKS else ""
        return f"{self.formatTime(record, self.datefmt)} {self.label}: {mark}{super().format(record)}"


def read_log(file: Path) -> list[Message]:
    try:
        _, *parts = _RECORD.split(file.read_text(encoding="utf-8", errors="backslashreplace"))
    except FileNotFoundError:  # Snakemake removes it when a job starts
        return []
    return [Message(kind, text.strip()) for kind, text in zip(parts[::2], parts[1::2], strict=True)]
