"""A table as CSV, Markdown, LaTeX and plain text. Names from a user's folder stay text in each."""

import re
from collections.abc import Sequence
from typing import Any

from spcl.report.table import Table, Value

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "÷": r"$\div$", "†": r"$^\dagger$"},
    **{"‡": r"$^\ddagger$", "²": "$^2$"},
}


def beside_published(value: Value) -> str:
    if value.published is None:
        return ""
    difference = "" if value.difference is None else f", {value.difference:+.1f}".replace("-", "−")
    return f"paper {value.published:.{1 + (round(value.published, 1) != value.published)}f}{difference}"


def as_records(table: Table) -> list[dict[str, Any]]:
    """For CSV: numbers stay numbers, each in its own column, and the footnotes go in the last."""
    records = []
    for row in table.rows:
        record: dict[str, Any] = {}
        for column, value in zip(table.columns, row, strict=True):
            if not isinstance(value, Value):
                record[column] = value
                continue
            found = value.estimate
            numbers = {"": found and found.mean, " ci95": found and found.margin, " seeds": found.seeds if found else 0}
            beside = [other for other in _column(table, column) if isinstance(other, Value) and other.published]
            if any(getattr(other, "unleaked", None) for other in _column(table, column)):
                numbers[" unleaked"] = value.unleaked and value.unleaked.mean
            numbers |= {" published": value.published} if beside else {}
            numbers |= {" difference": value.difference} if any(other.comparable for other in beside) else {}
            record |= {column + name: number and round(number, 4) for name, number in numbers.items()}
        record["Collapsed"] = any(isinstance(value, Value) and value.collapsed for value in row)
        values = {column: value for column, value in zip(table.columns, row, strict=True) if isinstance(value, Value)}
        if flattered := [column for column, value in values.items() if value.flags and value.estimate]:
            record["Flattered"] = ", ".join(flattered)
        records.append(record | {"Notes": " ".join(table.notes)})
    return records


def as_markdown(table: Table) -> str:
    def text(value: str | int | Value) -> str:
        if isinstance(value, Value):
            return _escape_markdown(value.text) + (f" ({beside_published(value)})" if value.published else "")
        return _escape_markdown(str(value))

    rules = ["--:" if numeric else ":--" for numeric in _numeric(table)]
    lines = [list(map(text, table.columns)), rules, *([text(value) for value in row] for row in table.rows)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([f"**{text(table.title)}**", grid, *map(text, table.notes)]) + "\n"


def as_text(table: Table) -> str:
    """For a terminal, turned so that each row is a column."""
    lines = [
        [str(getattr(each, "text", each)) for each in line] for line in zip(table.columns, *table.rows, strict=True)
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    grid = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n".join([table.title, *(f"  {line}" for line in grid), *(f"  {note}" for note in table.notes)])


def as_latex(table: Table) -> str:
    """Our numbers alone, ready for a manuscript that loads booktabs."""

    def text(value: str | int | Value) -> str:
        plain = value.text if isinstance(value, Value) else str(value)
        return "".join(LATEX.get(character, character) for character in plain)

    def line(row: Sequence[str | int | Value]) -> str:
        return " & ".join(map(text, row)) + r" \\"

    header, body = line(table.columns), map(line, table.rows)
    alignment = "".join("r" if numeric else "l" for numeric in _numeric(table))
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{text(table.title)}}}"),
        *(
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ),
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {text(' '.join(table.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)


def _column(table: Table, column: str) -> list[str | int | Value]:
    return [row[table.columns.index(column)] for row in table.rows]


def _numeric(table: Table) -> list[bool]:
    return [any(not isinstance(value, str) for value in _column(table, column)) for column in table.columns]
