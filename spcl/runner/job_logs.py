"""A job's log, as the job writes it and as the terminal reads it back."""

import logging
import re
from contextlib import suppress
from pathlib import Path

MARKS = {logging.WARNING: "warning", logging.ERROR: "error"}
_RECORD = re.compile(r"^\d\d:\d\d:\d\d \S+: (?:(warning|error): )?", re.MULTILINE)


class Formatter(logging.Formatter):
    def __init__(self, label: str) -> None:
        super().__init__(datefmt="%H:%M:%S")
        self.label = label

    def format(self, record: logging.LogRecord) -> str:
        mark = f"{MARKS[record.levelno]}: " if record.levelno in MARKS else ""
        return f"{self.formatTime(record, self.datefmt)} {self.label}: {mark}{super().format(record)}"


def read_log(file: Path) -> dict[str, list[str]]:
    """Its messages, under "info", "warning" and "error"."""
    messages: dict[str, list[str]] = {"info": [], "warning": [], "error": []}
    with suppress(FileNotFoundError):  # Snakemake removes it when a job starts
        _, *parts = _RECORD.split(file.read_text(encoding="utf-8", errors="backslashreplace"))
        for mark, text in zip(parts[::2], parts[1::2], strict=True):
            messages[mark or "info"].append(text.strip())
    return messages
