"""A table as CSV, Markdown, LaTeX and plain text. Names from a user's folder stay text in each."""

import re
from collections.abc import Sequence
from typing import Any

from spcl.files import as_csv
from spcl.report.results import rounded
from spcl.report.table import Table, Value

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "÷": r"$\div$", "†": r"$^\dagger$"},
    **{"‡": r"$^\ddagger$", "²": "$^2$", "σ": r"$\sigma$", "κ": r"$\kappa$", "φ": r"$\phi$"},
    **dict.fromkeys("\n\r\t", " "),
}
TERMINAL_WIDTH = 100


def beside_published(value: Value) -> str:
    if value.published is None:
        return ""
    difference = "" if value.difference is None else f", {value.difference:+.1f}".replace("-", "−")
    digits = 1 if round(value.published, 1) == value.published else 2
    return f"paper {value.published:.{digits}f}{difference}"


def as_files(table: Table, name: str) -> dict[str, bytes]:
    """By suffix."""
    texts = {"md": as_markdown(table), "tex": as_latex(table, name)}
    return {"csv": as_csv(as_records(table), table.columns[:1])} | {key: text.encode() for key, text in texts.items()}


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
    found = value.estimate
    if value.is_count:
        return {column: round(found.mean) if found else None}
    mean, margin, seeds = (found.mean, found.margin, found.seeds) if found else (None, None, 0)
    numbers = {"": mean, " ci95": margin, " seeds": seeds}
    others = [other for other in _column(table, column) if isinstance(other, Value)]
    if any(other.estimate and other.estimate.interval for other in others):
        numbers[" low"], numbers[" high"] = (found and found.interval) or (None, None)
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
    """For a terminal. A table that is too wide for one is turned, if that makes it narrower."""

    def grid(lines: Sequence[Sequence[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]

    table = table.without_constant_labels()
    lines = [table.columns, *(list(map(_text, row)) for row in table.rows)]
    ways = grid(lines), grid(list(zip(*lines, strict=True)))
    chosen = min(ways, key=lambda each: max(TERMINAL_WIDTH, *map(len, each)))
    return "\n".join([table.title, *(f"  {line}" for line in (*chosen, *table.notes))])


def as_latex(table: Table, label: str) -> str:
    """Our numbers alone, ready for a manuscript. It shrinks to the line's width if it must."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def cell(value: str | int | Value) -> str:
        if not (isinstance(value, Value) and value.small_print):
            return escape(_text(value))
        small = "".join(rf"\\[-0.7ex]\scriptsize {escape(line)}" for line in value.small_print)
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{escape(value.headline)}{small}\end{{tabular}}"

    def line(row: Sequence[str | int | Value]) -> str:
        return " & ".join(map(cell, row)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in _numeric(table))
    rows = "\n".join([line(table.columns), r"\midrule", *map(line, table.rows)])
    return rf"""% Needs \usepackage{{booktabs,graphicx}}.
\begin{{table}}
\centering
\caption{{{escape(table.title)}}}
\label{{tab:{label}}}
\sbox0{{\begin{{tabular}}{{{alignment}}}
\toprule
{rows}
\bottomrule
\end{{tabular}}}}
\ifdim\wd0>\linewidth\resizebox{{\linewidth}}{{!}}{{\usebox0}}\else\usebox0\fi
\par\smallskip\parbox{{\linewidth}}{{\footnotesize {escape(" ".join(table.notes))}}}
\end{{table}}
"""


def _text(value: str | int | Value) -> str:
    return value.text if isinstance(value, Value) else str(value)


def _column(table: Table, column: str) -> list[str | int | Value]:
    return [row[table.columns.index(column)] for row in table.rows]


def _numeric(table: Table) -> list[bool]:
    return [any(not isinstance(value, str) for value in _column(table, column)) for column in table.columns]
