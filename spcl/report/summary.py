"""The one figure that goes with the findings."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.datasets.categories import categories
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem, Row
from spcl.paths import RESOURCES
from spcl.report.headlines import (
    OOD_BIAS,
    OOD_MEANS,
    Headline,
    accuracy_among,
    bias_beside,
    deciding,
    longest,
    measured,
    shape_among,
)
from spcl.report.plotting import MARKS, PALETTE, PEOPLE, add_legend, error_bars, line_of, panels, shorten
from spcl.report.results import Results, StudyResults

GREY = "#777777"


def summary(results: Results, item: ReportItem) -> Figure:
    if axes := shape_and_accuracy(results, item.rows):
        return _shape_against_accuracy(results, item.rows, *axes)
    return _scores(results, longest(results, item.rows, *deciding(results, item.rows)))


def shape_and_accuracy(results: Results, rows: Sequence[Row]) -> tuple[Headline, Headline] | None:
    """The axes of a comparison's figure, if it has both."""
    found = measured(results, rows)
    shape, accuracy = shape_among(found), accuracy_among(found) or next(filter(found.__contains__, OOD_MEANS), None)
    return (shape, accuracy) if shape and accuracy and not isinstance(results, StudyResults) else None


def _shape_against_accuracy(results: Results, rows: Sequence[Row], shape: Headline, accuracy: Headline) -> Figure:
    figure, ((left, right),) = panels(1, 2, width=4.3, height=3.5)
    bias = bias_beside(shape)
    for place, row in enumerate(rows):
        x, values = accuracy.of(results, row), [each.of(results, row) for each in (shape, bias)]
        name = shorten(results.label(row), 60) + "‡" * any(each.flags and each.estimate for each in (x, *values))
        name += f", among {count} categories" if (count := _fewer_categories(results, row, shape)) else ""
        name += " (shape bias withheld)" if values[1].withheld else ""
        look = {"marker": MARKS[place % len(MARKS)], "color": PALETTE[place % len(PALETTE)], "elinewidth": 0.8}
        for axes, y in zip((left, right), values, strict=True):
            if x.estimate and y.estimate:
                bars = error_bars(y.estimate), error_bars(x.estimate)
                axes.errorbar(x.estimate.mean, y.estimate.mean, *bars, linestyle="", label=name, zorder=3, **look)
    chances = {found.mean for row in rows if (found := results.mean(row, shape.evaluation, "conflict_chance"))}
    for chance in chances:
        _reference(left, chance, f"Chance among {100 / chance:.0f}", GREY)
    if bias == OOD_BIAS:
        _reference(right, float(read_csv(RESOURCES / "people_shape_bias.csv")[0]["value"]), "People", PEOPLE)
        for each in read_csv(RESOURCES / "published_shape_bias.csv"):
            _reference(right, float(each["shape_bias"]), f"{each['training']} ({each['imagenet_top1']})", GREY)
        right.set_title("Grey: published ResNet-50s, with their ImageNet top-1", fontsize=8, color=GREY)
    low, high = left.get_xlim()
    limits = max(0, low - 5 - (high - low) / 2), min(101, high + 2)
    left.set(xlabel=f"{accuracy.title} (%)", ylabel="Conflicts answered by shape (%)", xlim=limits)
    left.set_ylim(0, min(100, 1.15 * left.get_ylim()[1]))
    right.set(xlabel=f"{accuracy.title} (%)", ylabel="Shape bias (%)", xlim=limits, ylim=(0, 103))
    add_legend(figure)
    return figure


def _fewer_categories(results: Results, row: Row, shape: Headline) -> int | None:
    """How many of the benchmark's categories a model chose among, if not all, as people and the anchors did."""
    known = len(results.details(row, shape.evaluation).get("categories", categories()))
    return known if known < len(categories()) else None


def _reference(axes: Axes, height: float, name: str, colour: str) -> None:
    """A line and not a point, since its accuracy is not on this figure's images."""
    axes.axhline(height, color=colour, linewidth=0.7, linestyle="--")
    axes.text(0.01, height, name, transform=axes.get_yaxis_transform(), va="bottom", fontsize=7, color=colour)


def _scores(results: Results, rows: Sequence[Row]) -> Figure:
    """A row of panels for each data set, with a line for each method."""
    groups = [[row for row in rows if row[0] == dataset] for dataset in dict.fromkeys(row[0] for row in rows)]
    headlines = deciding(results, rows)
    figure, grid = panels(len(groups), max(1, len(headlines)), width=4, height=0.5 + 0.3 * max(map(len, groups)))
    for own, row_of_axes in zip(groups, grid, strict=True):
        for column, (axes, headline) in enumerate(zip(row_of_axes, headlines, strict=False)):
            for height, row in enumerate(own):
                _draw_score(axes, results, row, headline, height)
            floors = list(filter(None, map(results.floor_of, own)))
            if len({floor[1] for floor in floors}) == 1 and (found := headline.of(results, floors[0]).estimate):
                axes.axvline(found.mean, color=GREY, linewidth=0.8, linestyle=":")
            names = [shorten(results.label(row).replace("\n", ", "), 40) * (column == 0) for row in own]
            axes.set_yticks(range(len(own)), names)
            axes.set(xlabel=f"{headline.title} (%)", ylim=(len(own) - 0.5, -0.8))
    add_legend(figure)
    return figure


def _draw_score(axes: Axes, results: Results, row: Row, headline: Headline, height: int) -> None:
    value = headline.of(results, row)
    if (found := value.estimate) is None:
        axes.text(0.5, height, "not measured", transform=axes.get_yaxis_transform(), ha="center", color=GREY)
        return
    colour = line_of(row[1])["color"]
    axes.errorbar(found.mean, height, xerr=error_bars(found), marker="o", ms=5, color=colour, elinewidth=1.2)
    if found.seeds > 1:
        seeds = [each.mean for each in found.by_seed.values()]
        axes.plot(seeds, [height + 0.22] * len(seeds), "|", ms=4, color=colour)
    axes.annotate(value.headline, (found.mean, height), (0, 4), textcoords="offset points", ha="center", fontsize=7)
