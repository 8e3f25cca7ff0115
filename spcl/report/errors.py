"""Where the models go wrong: accuracy for each class, confusion matrices, and the images that changed sides."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure

from spcl.datasets.categories import readable
from spcl.evaluations.measures import accuracies, group
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, arrays_of
from spcl.report.plotting import shorten
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.strips import Strip, canvas, draw_strips
from spcl.report.table import Line, Table, with_notes

MOST_LISTED, MOST_DRAWN = 20, 12  # classes of one test set, in the table and in a matrix
MOST_ACROSS = 3  # matrices
CELL, MARGIN = 0.27, 1.45  # inches, of a matrix's cell and of its labels
OTHERS = "(others)"
Confusions = Counter[tuple[str, str]]  # images, by their class and the answer


def class_scores(scores: ScoreTable) -> Iterator[Score]:
    for row in scores.folder.rows_of("tables/classes"):
        for name, (evaluation, metric, seeds) in row.answers.items():
            classes = {seed: group((each["label"], each) for each in own) for seed, own in seeds.items()}
            for label in classes[min(classes)]:
                found = {seed: accuracies(own[label], [1])["top1"] for seed, own in classes.items() if label in own}
                yield scores.get(row, evaluation, metric).derive(f"recall_{name}_{label}", found)


def class_table(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    lines: list[Line] = []
    note = ""
    for (dataset, name), own in _by_set(rows).items():
        labels = sorted({label for label, _ in confusions(own[-1], name)}, key=readable)
        found = {
            label: {row.title: scores.get(row, row.answers[name][0], f"recall_{name}_{label}") for row in own}
            for label in labels
        }
        if len(labels) > MOST_LISTED:
            labels = sorted(labels, key=lambda label: getattr(found[label][own[-1].title].estimate, "mean", 0))
            note = f"A large set shows the last model's {MOST_LISTED} weakest classes. metrics.csv has every class."
        gaps = {row.title: Score(row, "", "") for row in rows}
        for label in labels[:MOST_LISTED]:
            lines.append({"Class": readable(label), "Data set": dataset, "Set": name, **gaps, **found[label]})
    return with_notes(scores.folder, item, lines, note)


def _by_set(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    return group(((row.dataset, name), row) for row in rows for name in row.answers)


def confusions(row: Row, name: str) -> Confusions:
    """On one set of images, over all the row's seeds."""
    return Counter((each["label"], each["prediction"]) for seed in row.answers[name].seeds.values() for each in seed)


def confusion_figure(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """A matrix for each set of images and each model. Those of one set have the same classes."""
    bands = []
    for (dataset, name), own in _by_set(rows).items():
        where = f"{dataset}, {name}" if len(scores.folder.datasets) > 1 else name
        by = {row: scores.get(row, *row.answers[name][:2]).answered_by for row in own}
        matrices = [(shorten(f"{row.title}\n{where}, by {by[row]}", 36), confusions(row, name)) for row in own]
        classes = choose_classes(sum((counts for _, counts in matrices), Counter()))
        bands += [(classes, matrices[start : start + MOST_ACROSS]) for start in range(0, len(own), MOST_ACROSS)]
    if not bands:
        return draw_strips([Strip("")])
    width = MARGIN + 0.1 + max(2.2, *(CELL * len(answers) for (_, answers), _ in bands))
    tops = np.cumsum([0.45, *(CELL * len(labels) + MARGIN + 0.2 for (labels, _), _ in bands)])
    figure, axes = canvas(width * max(len(matrices) for _, matrices in bands), tops[-1] - 0.45)
    for top, ((labels, answers), matrices) in zip(tops, bands, strict=False):
        for place, (title, counts) in enumerate(matrices):
            left, shares = place * width + MARGIN, shares_of(counts, labels, answers)
            xs, ys = left + CELL * np.arange(len(answers) + 1), top + CELL * np.arange(len(labels) + 1)
            axes.pcolormesh(xs, ys, shares, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.5)
            axes.text(left, top - 0.06, title, size=8)
            for y, label in zip(ys + CELL / 2, labels, strict=False):
                images = sum(count for (true, _), count in counts.items() if true == label)
                axes.text(
                    left - 0.05, y, f"{shorten(readable(label), 13)} ({images:,})", ha="right", va="center", size=8
                )
            for x, label in zip(xs + CELL / 2, answers, strict=False):
                axes.text(x, ys[-1] + 0.05, shorten(readable(label), 15), ha="center", va="top", size=8, rotation=90)
            for y, x in np.argwhere(shares > 0):
                text, colour = f"{round(shares[y, x]) or '<1'}", "white" if shares[y, x] > 55 else "black"
                axes.text(xs[x] + CELL / 2, ys[y] + CELL / 2, text, ha="center", va="center", size=8, color=colour)
    return figure


def choose_classes(counts: Confusions) -> tuple[list[str], list[str]]:
    """A matrix's rows and columns: every true class if there are few, and those of the commonest mistakes."""
    labels = {label for label, _ in counts}
    commonest = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair], pair))
    wanted = [*(sorted(labels) if len(labels) <= MOST_DRAWN else ()), *(name for pair in commonest for name in pair)]
    shown = sorted(list(dict.fromkeys(wanted))[:MOST_DRAWN], key=lambda name: (name not in labels, readable(name)))
    has_others = any(label in shown and answer not in shown for label, answer in counts)
    return [name for name in shown if name in labels], [*shown, OTHERS] if has_others else shown


def shares_of(counts: Confusions, labels: Sequence[str], answers: Sequence[str]) -> np.ndarray:
    """The percentage of each class's images that got each answer."""
    matrix = np.zeros((len(labels), len(answers)))
    for (label, answer), count in counts.items():
        if label in labels:
            matrix[labels.index(label), answers.index(answer if answer in answers else OTHERS)] += count
    return 100 * matrix / np.maximum(1, matrix.sum(axis=1, keepdims=True))


def changed_images(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    result = scores.folder.read(item.results[0])
    assert result
    strips = []
    for images, about in zip(arrays_of(result).values(), result["details"]["groups"], strict=True):
        label = f"{about['set']}:\n{about['count']:,} {about['change']}\nof {about['images']:,}"
        headings = ["\n".join(map(readable, names)) for names in about["shown"]]
        strips.append(Strip(label, list(images), headings, "class:\nbefore:\nafter:"))
    gap = "No image was fixed or broken." if strips else "They scored different images."
    return draw_strips([strip for strip in strips if strip.tiles] or [Strip("", gap=gap)])
