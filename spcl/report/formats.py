"""A table as CSV, Markdown and plain text. Names from a user's folder stay text in each."""

import re
from collections.abc import Sequence
from typing import Any

from spcl.files import as_csv
from spcl.report.latex import as_latex
from spcl.report.score import Score
from spcl.report.table import Table

TERMINAL_WIDTH = 100


def beside_published(value: Score) -> str:
    if value.published is None:
        return ""
    difference = "" if value.above_published is None else f", {value.above_published:+.1f}".replace("-", "−")
    digits = 1 if round(value.published, 1) == value.published else 2
    return f"paper {value.published:.{digits}f}{difference}"


def as_files(table: Table, name: str) -> dict[str, bytes]:
    """By suffix."""
    texts = {"md": as_markdown(table), "tex": as_latex(table, name)}
    return {"csv": as_csv(as_records(table), table.columns[:1])} | {key: text.encode() for key, text in texts.items()}


def as_records(table: Table) -> list[dict[str, Any]]:
    """For CSV: numbers stay numbers, each in its own column, and the footnotes go in the last."""
    records: list[dict[str, Any]] = [{} for _ in table.lines]
    for column in table.columns:
        entries = [_numbers(each) if isinstance(each, Score) else {"": each} for each in table.column(column)]
        used = {suffix for each in entries for suffix in each if each[suffix] is not None} | {"", " ci95"}
        for record, each in zip(records, entries, strict=True):
            record |= {column + suffix: value for suffix, value in each.items() if suffix in used}
    for record, line in zip(records, table.lines, strict=True):
        scores = {column: each for column, each in line.items() if isinstance(each, Score)}
        record["Collapsed"] = any(score.collapsed for score in scores.values())
        if flagged := [column for column, score in scores.items() if score.inflated]:
            record["Flattered"] = ", ".join(flagged)
        record["Notes"] = " ".join(table.notes)
    return records


def _numbers(score: Score) -> dict[str, float | None]:
    """By the suffix of their columns."""
    found = score.estimate
    if score.is_fixed:
        return {"": round(found.mean) if found else None}
    numbers: dict[str, float | None] = {}
    for name, each in (("", score), (" unleaked", score.unleaked), (" change", score.change)):
        found = each.estimate if each else None
        numbers[name], numbers[f"{name} ci95"] = (found.mean, found.margin) if found else (None, None)
        numbers[" seeds"] = len(score.measured)
        numbers[f"{name} low"], numbers[f"{name} high"] = (found and found.interval) or (None, None)
    numbers |= {" published": score.published, " difference": score.above_published}
    return {suffix: None if number is None else round(number, 4) for suffix, number in numbers.items()}


def as_markdown(table: Table) -> str:
    def text(value: str | int | Score) -> str:
        beside = f" ({beside_published(value)})" if isinstance(value, Score) and value.published else ""
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", _text(value)) + beside

    rules = ["--:" if table.is_numeric(column) else ":--" for column in table.columns]
    lines = [list(map(text, table.columns)), rules, *(list(map(text, line.values())) for line in table.lines)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"**{text(table.heading)}**", grid, *map(text, table.notes)]) + "\n"


def as_text(table: Table) -> str:
    """For a terminal. A table that is too wide for one is turned, if that makes it narrower."""

    def grid(lines: Sequence[Sequence[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]

    table = table.without_constant_labels()
    lines = [table.columns, *(list(map(_text, line.values())) for line in table.lines)]
    ways = grid(lines), grid(list(zip(*lines, strict=True)))
    chosen = min(ways, key=lambda each: max([TERMINAL_WIDTH, *map(len, each)]))
    return "\n".join([table.heading, *(f"  {line}" for line in (*chosen, *table.notes))])


def _text(value: str | int | Score) -> str:
    return value.text if isinstance(value, Score) else str(value)
