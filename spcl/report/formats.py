"""A table as CSV, Markdown, LaTeX and plain text. Names from a user's folder stay text in each."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from spcl.files import as_csv
from spcl.report.score import Score
from spcl.report.table import Table

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "÷": r"$\div$", "†": r"$^\dagger$"},
    **{"‡": r"$^\ddagger$", "²": "$^2$", "σ": r"$\sigma$", "κ": r"$\kappa$", "φ": r"$\phi$"},
    **dict.fromkeys("\n\r\t", " "),
}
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
    mean, margin = (found.mean, found.margin) if found else (None, None)
    numbers = {"": mean, " ci95": margin, " seeds": len(score.measured)}
    numbers[" low"], numbers[" high"] = (found and found.interval) or (None, None)
    for suffix, twin in ((" unleaked", score.unleaked), (" change", score.change)):
        numbers[suffix] = twin.estimate.mean if twin and twin.estimate else None
    numbers |= {" published": score.published, " difference": score.above_published}
    return {suffix: None if number is None else round(number, 4) for suffix, number in numbers.items()}


def as_markdown(table: Table) -> str:
    def text(value: str | int | Score) -> str:
        beside = f" ({beside_published(value)})" if isinstance(value, Score) and value.published else ""
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", _text(value)) + beside

    rules = ["--:" if numeric else ":--" for numeric in _numeric(table)]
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


def as_latex(table: Table, label: str) -> str:
    """Our numbers alone, ready for a manuscript. It shrinks to the line's width if it must."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def cell(value: str | int | Score) -> str:
        if not (isinstance(value, Score) and value.small_print):
            return escape(_text(value))
        small = "".join(rf"\\[-0.7ex]\scriptsize {escape(line)}" for line in value.small_print)
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{escape(value.short_text)}{small}\end{{tabular}}"

    def line(row: Iterable[str | int | Score]) -> str:
        return " & ".join(map(cell, row)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in _numeric(table))
    rows = "\n".join([line(table.columns), r"\midrule", *(line(each.values()) for each in table.lines)])
    return rf"""% Needs \usepackage{{booktabs,graphicx}}.
\begin{{table}}
\centering
\caption{{{escape(table.heading)}}}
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


def _text(value: str | int | Score) -> str:
    return value.text if isinstance(value, Score) else str(value)


def _numeric(table: Table) -> list[bool]:
    return [any(not isinstance(value, str) for value in table.column(column)) for column in table.columns]
