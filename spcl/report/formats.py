"""A table as CSV, Markdown, LaTeX and plain text. Names from a user's folder stay text in each."""

import re
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from spcl.report.results import rounded
from spcl.report.table import Table, Value

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "÷": r"$\div$", "†": r"$^\dagger$"},
    **{"‡": r"$^\ddagger$", "²": "$^2$", "σ": r"$\sigma$"},
}


def beside_published(value: Value) -> str:
    if value.published is None:
        return ""
    difference = "" if value.difference is None else f", {value.difference:+.1f}".replace("-", "−")
    digits = 1 if round(value.published, 1) == value.published else 2
    return f"paper {value.published:.{digits}f}{difference}"


def as_records(table: Table) -> list[dict[str, Any]]:
    """For CSV: numbers stay numbers, each in its own column, and the footnotes go in the last."""
    records = []
    for row in table.rows:
        record: dict[str, Any] = {}
        for column, value in zip(table.columns, row, strict=True):
            record |= _numbers(table, column, value) if isinstance(value, Value) else {column: value}
        values = {column: value for column, value in zip(table.columns, row, strict=True) if isinstance(value, Value)}
        record["Collapsed"] = any(value.collapsed for value in values.values())
        if flagged := [column for column, value in values.items() if value.flags and value.estimate]:
            record["Flattered"] = ", ".join(flagged)
        records.append(record | {"Notes": " ".join(table.notes)})
    return records


def _numbers(table: Table, column: str, value: Value) -> dict[str, float | None]:
    """The CSV columns of one value. An optional column is present if any row of the table needs it."""
    mean, margin, seeds = astuple(value.estimate) if value.estimate else (None, None, 0)
    numbers = {"": mean, " ci95": margin, " seeds": seeds}
    others = [other for other in _column(table, column) if isinstance(other, Value)]
    if any(other.unleaked for other in others):
        numbers[" unleaked"] = value.unleaked.mean if value.unleaked else None
    if any(other.change for other in others):
        numbers[" change"] = value.change.mean if value.change else None
    if any(other.published for other in others):
        numbers[" published"] = value.published
    if any(other.published and other.comparable for other in others):
        numbers[" difference"] = value.difference
    return {column + suffix: rounded(number, 4) for suffix, number in numbers.items()}


def as_markdown(table: Table) -> str:
    def text(value: str | int | Value) -> str:
        beside = f" ({beside_published(value)})" if isinstance(value, Value) and value.published else ""
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", _text(value)) + beside

    rules = ["--:" if numeric else ":--" for numeric in _numeric(table)]
    lines = [list(map(text, table.columns)), rules, *([text(value) for value in row] for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"**{text(table.title)}**", grid, *map(text, table.notes)]) + "\n"


def as_text(table: Table) -> str:
    """For a terminal. A table that is wider than it is long is turned, so that each row is a column."""
    lines = [table.columns, *(list(map(_text, row)) for row in table.rows)]
    if len(table.rows) <= len(table.columns):
        lines = list(map(list, zip(*lines, strict=True)))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    grid = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n".join([table.title, *(f"  {line}" for line in grid), *(f"  {note}" for note in table.notes)])


def as_latex(table: Table) -> str:
    """Our numbers alone, ready for a manuscript that loads booktabs."""

    def text(value: str | int | Value) -> str:
        return _text(value).translate(str.maketrans(LATEX))

    def line(row: Sequence[str | int | Value]) -> str:
        return " & ".join(map(text, row)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in _numeric(table))
    rows = "\n".join([line(table.columns), r"\midrule", *map(line, table.rows)])
    return rf"""\begin{{table}}
\centering
\caption{{{text(table.title)}}}
\begin{{tabular}}{{{alignment}}}
\toprule
{rows}
\bottomrule
\end{{tabular}}
\par\smallskip\parbox{{\linewidth}}{{\footnotesize {text(" ".join(table.notes))}}}
\end{{table}}
"""


def _text(value: str | int | Value) -> str:
    return value.text if isinstance(value, Value) else str(value)


def _column(table: Table, column: str) -> list[str | int | Value]:
    return [row[table.columns.index(column)] for row in table.rows]


def _numeric(table: Table) -> list[bool]:
    return [any(not isinstance(value, str) for value in _column(table, column)) for column in table.columns]
