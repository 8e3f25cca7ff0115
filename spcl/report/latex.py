"""A table as LaTeX, ready for a manuscript. One that is too wide or too long for a page is split, and never shrunk."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from spcl.report.score import Score
from spcl.report.table import Table

GREEK = dict(zip("αβκστφ", ("alpha", "beta", "kappa", "sigma", "tau", "phi"), strict=True))
LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "–": "--", "÷": r"$\div$", "×": r"$\times$", "²": "$^2$", "₁": "$_1$"},
    **{"†": r"$^\dagger$", "‡": r"$^\ddagger$"},
    **{letter: rf"$\{name}$" for letter, name in GREEK.items()},
    **dict.fromkeys("\n\r\t", " "),
}
KNOWN_LETTERS = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿČčŁłŒœŘřŠšŽž“”‘’…"  # to plain pdflatex
# At \footnotesize, in the text block of the article class.
LINE_LETTERS, PAGE_LINES, GAP_LETTERS = 78, 36, 2
TEXT_LETTERS, TITLE_LETTERS = 23, 12  # at which text wraps, and the title of a narrow column
Cell = list[str]  # its lines


def as_latex(table: Table, label: str) -> str:
    table = table.without_constant_labels()
    columns = {name: _cells(table, name) for name in table.columns}
    floats: list[str] = []
    for names in _split_columns(columns, table.labels):
        header, *lines = zip(*(columns[name] for name in names), strict=True)
        sides = ["r" if table.is_numeric(name) else "l" for name in names]
        for part in _split_lines(lines):
            rows = [_row(header, sides), r"\midrule", *(_row(line, sides) for line in part)]
            caption = rf"\caption{{{escape(table.heading)}{' (continued)' if floats else ''}}}"
            body = [rf"\begin{{tabular}}{{@{{}}{''.join(sides)}@{{}}}}", r"\toprule", *rows, r"\bottomrule"]
            floats.append("\n".join([caption + ("" if floats else rf"\label{{tab:{label}}}"), *body, r"\end{tabular}"]))
    notes = rf"\par\smallskip\parbox{{\linewidth}}{{\raggedright {escape(' '.join(table.notes))}}}"
    floats[-1:] = ["\n".join([*floats[-1:], notes])]
    start = r"\begin{table}[htbp]\centering\footnotesize\setlength{\tabcolsep}{4pt}"
    return "% Needs \\usepackage{booktabs}.\n" + "".join(f"{start}\n{each}\n\\end{{table}}\n" for each in floats)


def escape(text: str) -> str:
    """A letter that pdflatex cannot set, as in a Chinese class name, is given by its code point."""
    return "".join(
        LATEX.get(each) or (each if " " <= each <= "~" or each in KNOWN_LETTERS else f"U+{ord(each):04X} ")
        for each in unicodedata.normalize("NFC", text)
    )


def _cells(table: Table, name: str) -> list[Cell]:
    """A column, with its title first."""
    cells = [
        # Each interval goes under its number.
        re.split(r"\n| (?=\[)", "\n".join([value.short_text, *value.small_print]))
        if isinstance(value, Score)
        else textwrap.wrap(str(value), TEXT_LETTERS)
        for value in table.column(name)
    ]
    return [textwrap.wrap(name, max(TITLE_LETTERS, _width(cells))), *cells]


def _width(cells: Sequence[Cell]) -> int:
    return GAP_LETTERS + max((len(line) for cell in cells for line in cell), default=0)


def _split_columns(columns: dict[str, list[Cell]], labels: Sequence[str]) -> Iterator[list[str]]:
    """Each part repeats the labels. If they alone are too wide, only the first ones are repeated."""
    repeated = list(labels)
    widest = max((_width(columns[name]) for name in columns if name not in labels), default=0)
    while repeated and sum(_width(columns[name]) for name in repeated) + widest > LINE_LETTERS:
        repeated.pop()
    part: list[str] = []
    for name in columns:
        if sum(_width(columns[each]) for each in (*part, name)) > LINE_LETTERS:
            yield part
            part = list(repeated)
        part.append(name)
    yield from [part] if part else []


def _split_lines(lines: Sequence[Sequence[Cell]]) -> Iterator[Sequence[Sequence[Cell]]]:
    start = height = 0
    for place, line in enumerate(lines):
        if height > PAGE_LINES:
            yield lines[start:place]
            start, height = place, 0
        height += max(map(len, line))
    yield lines[start:]


def _row(cells: Sequence[Cell], sides: Sequence[str]) -> str:
    def stack(cell: Cell, side: str) -> str:
        text = r"\\".join(map(escape, cell))
        return rf"\begin{{tabular}}[t]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if cell[1:] else text

    return " & ".join(map(stack, cells, sides)) + r" \\[2pt]"
