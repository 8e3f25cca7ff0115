"""The tables and figures of the model-vs-human benchmark."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.datasets.ood import GROUPS, SETS
from spcl.evaluations.measures import BIAS, Measurement
from spcl.evaluations.ood import BENCHMARK, Ood
from spcl.evaluations.shown import CONFLICT_COLUMNS
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem
from spcl.paths import RESOURCES
from spcl.report.folder import Row
from spcl.report.plotting import GREY, draw_reference, look_of, panels, shorten
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.table import RANKED, Columns, Line, Table, columns_of, footnotes, pivot, ranked_by_shape, with_notes

PEOPLE = "#b2182b"
CLEAN = {
    "Clean top-1": (BENCHMARK, "clean_top1"),
    "Undistorted top-1": (BENCHMARK, "top1_colour_cr"),
    "Clean top-1, by a probe": ("linear", "top1"),
}


def clean_accuracy(scores: ScoreTable, row: Row) -> Iterator[Score]:
    """It is a copy of the probe's score, so its interval comes from the probe's rows, or else from their number."""

    def with_interval(copy: Score, probe: Score, count: int = 0) -> Score:
        seeds = {seed: Measurement(each.value, count=count) for seed, each in copy.measured.items()}
        seeds |= {
            seed: each for seed, each in probe.measured.items() if seed in seeds and seeds[seed].value == each.value
        }
        return replace(copy, seeds=seeds, unleaked=copy.unleaked and with_interval(copy.unleaked, probe.without_leaks))

    images = row.details(BENCHMARK).get("clean_images", 0)
    yield with_interval(scores.get(row, BENCHMARK, "clean_top1"), scores.get(row, "linear"), images)


def main_table(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    rows, clean = ranked_by_shape(scores, rows, BENCHMARK), _clean_columns(scores, rows)
    hint = "" if clean else "Clean accuracy needs the set colour, test=, or images= with the evaluation linear."
    columns = columns_of(BENCHMARK, CONFLICT_COLUMNS) | (clean or {"Clean top-1": ("linear", "top1")})
    columns |= columns_of(BENCHMARK, {"All sets": "top1"}) | group_means(scores, rows)
    columns |= _mean_over_sets(scores, rows, "Error consistency", "error_consistency", SETS)
    columns |= columns_of(BENCHMARK, {"Class top-1": "class_top1", "Images": "count_images"})
    columns |= columns_of(BENCHMARK, {"Conflicts": "count_conflicts", "Categories": "count_categories"})
    return with_notes(scores.folder, item, pivot(scores, rows, columns), RANKED, hint, *footnotes(rows, Ood()))


def _clean_columns(scores: ScoreTable, rows: Sequence[Row]) -> Columns:
    """For each row, its first test set, or else the first of CLEAN that it has."""
    sets = [name for row in rows for name in row.details("test").get("sets", ())]
    clean = {f"Top-1 on {name}": ("test", f"top1_{name}") for name in sets[:1]} | CLEAN
    firsts = {next((title for title in clean if scores.get(row, *clean[title]).estimate), None) for row in rows}
    return {title: column for title, column in clean.items() if title in firsts}


def group_means(scores: ScoreTable, rows: Sequence[Row]) -> Columns:
    columns: Columns = {}
    for group in GROUPS:
        sets = [name for name, each in SETS.items() if each.group == group]
        columns |= _mean_over_sets(scores, rows, f"OOD-{group}", "top1", sets, f"_{group}")
    return columns


def _mean_over_sets(
    scores: ScoreTable, rows: Sequence[Row], title: str, metric: str, sets: Collection[str], suffix: str = ""
) -> Columns:
    """A mean over only some of the sets or images has a column of its own."""
    metrics, partial = {title: metric + suffix}, f"{metric}{suffix}_partial"
    if any(scores.get(row, BENCHMARK, partial).estimate for row in rows):
        present = {sum(bool(scores.get(row, BENCHMARK, f"{metric}_{name}").seeds) for name in sets) for row in rows}
        metrics[f"{title}, partial ({' or '.join(map(str, sorted(present - {0})))} of {len(sets)} sets)"] = partial
    return columns_of(BENCHMARK, metrics)


def by_condition(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    metrics = {"Images": "count_images", "Top-1": "top1", "Error consistency": "error_consistency"}
    lines: list[Line] = []
    for row in rows:
        details = row.details(BENCHMARK)
        for name in details.get("scored", ()):
            parts = {"all that count": name}
            for _, condition, _ in (each for each in details["conditions"] if each[0] == name):
                shown = condition if condition in SETS[name].conditions else f"{condition} (not counted)"
                parts[shown] = f"{name}_{condition}"
            for shown, part in parts.items():
                found = {title: scores.get(row, BENCHMARK, f"{metric}_{part}") for title, metric in metrics.items()}
                lines.append({**row.heading, "Set": name, "Condition": shown, **found})
    return with_notes(scores.folder, item, lines)


def _people() -> dict[str, float]:
    return {line["metric"]: float(line["value"]) for line in read_csv(RESOURCES / "people_shape_bias.csv")}


def draw_published_biases(axes: Axes) -> None:
    draw_reference(axes, _people()[BIAS], "People", PEOPLE)
    for each in read_csv(RESOURCES / "published_shape_bias.csv"):
        draw_reference(axes, float(each[BIAS]), f"{each['training']} ({each['imagenet_top1']})")
    axes.set_title("Grey: published ResNet-50s, with their ImageNet top-1", fontsize=8, color=GREY)


def shape_bias(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """The shape bias overall, and for each category in order of people's bias."""
    people = _people()
    metrics = sorted(people, key=lambda metric: (metric != BIAS, -people[metric]))
    figure, ((axes,),) = panels(1, 1, width=4, height=4.2 + 0.5 * len(rows))
    heights = np.arange(len(metrics), dtype=float)
    axes.plot([people[metric] for metric in metrics], heights, "D", color=PEOPLE, ms=5, label="People")
    for place, row in enumerate(ranked_by_shape(scores, rows, BENCHMARK)):
        means = [found.mean if (found := scores.get(row, BENCHMARK, each).estimate) else np.nan for each in metrics]
        shape, texture, chance, bias = (scores.get(row, BENCHMARK, x).short_text for x in CONFLICT_COLUMNS.values())
        label = f"{shorten(row.long_title, 36)}: bias {bias}\n{shape}% by shape and {texture}% by texture\n"
        label += f"{row.details(BENCHMARK).get('conflicts', 0):,} images; chance {chance}%"
        for column in _clean_columns(scores, [row]).values():
            label += f"; clean top-1 {scores.get(row, *column).short_text}"
        shift = 0.5 * ((place + 0.5) / len(rows) - 0.5)
        axes.plot(means, heights + shift, linestyle="", label=label, ms=5, **look_of(row, rows))
    axes.axhline(0.5, color="#9aa2aa", linewidth=0.8)
    axes.set_yticks(heights, [metric.removeprefix(BIAS).removeprefix("_") or "All" for metric in metrics])
    axes.set(xlim=(-3, 103), ylim=(len(metrics) - 0.4, -0.6), xlabel="← texture      Shape bias (%)      shape →")
    figure.legend(loc="outside lower center", frameon=False, fontsize=8)
    return figure
