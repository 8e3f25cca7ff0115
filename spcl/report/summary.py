"""The one figure that goes with the findings."""

from collections.abc import Sequence
from pkgutil import resolve_name

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.evaluations.measures import CHANCE
from spcl.evaluations.shown import ACCURACY, Headline
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, by_dataset
from spcl.report.headlines import longest_budgets, main_headlines
from spcl.report.plotting import GREY, add_legend, draw_reference, error_bars, look_of, panels, shorten
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable


def main_scores(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """A row of panels for each data set, with a line for each method."""
    headlines = main_headlines(scores, rows)
    groups = by_dataset(longest_budgets(scores, rows, *headlines)).values()
    figure, grid = panels(len(groups), max(1, len(headlines)), width=4, height=0.3 + 0.38 * max(map(len, groups)))
    for own, row_of_axes in zip(groups, grid, strict=True):
        floors = [row.floor for row in own if row.floor]
        for axes, headline in zip(row_of_axes, headlines, strict=False):
            for height, row in enumerate(own):
                _draw_score(axes, scores.get(row, *headline.column), height)
            if len({floor.method for floor in floors}) == 1 and (
                found := scores.get(floors[0], *headline.column).estimate
            ):
                axes.axvline(found.mean, color=GREY, linewidth=0.8, linestyle=":")
            axes.set_yticks(range(len(own)), [shorten(row.label, 26) for row in own])
            axes.tick_params(labelleft=axes is row_of_axes[0])
            axes.set(xlabel=f"{headline.title} (%)", ylim=(len(own) - 0.5, -0.8))
    add_legend(figure)
    return figure


def _draw_score(axes: Axes, score: Score, height: int) -> None:
    if (found := score.estimate) is None:
        axes.text(0.5, height, "not measured", transform=axes.get_yaxis_transform(), ha="center", color=GREY)
        return
    look = look_of(score.row)
    axes.errorbar(found.mean, height, xerr=error_bars(found), ms=5, elinewidth=1.2, **look)
    if len(seeds := [each.value for each in score.measured.values()]) > 1:
        axes.plot(seeds, [height + 0.22] * len(seeds), "|", ms=4, color=look["color"])
    axes.annotate(score.short_text, (found.mean, height), (0, 4), textcoords="offset points", ha="center", fontsize=8)


def axes_of_shape_and_accuracy(scores: ScoreTable, rows: Sequence[Row]) -> tuple[Headline, Headline] | None:
    headlines = main_headlines(scores, rows)
    shape = next((each for each in headlines if each.bias), None)
    accuracy = next((each for each in headlines if each.question == ACCURACY), None)
    return (shape, accuracy) if shape and accuracy else None


def shape_and_accuracy(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    """A point for each model, or else the main scores if the folder lacks either axis."""
    if (headlines := axes_of_shape_and_accuracy(scores, rows)) is None:
        return main_scores(scores, item, rows)
    shape, accuracy = headlines
    assert shape.bias
    figure, ((left, right),) = panels(1, 2, width=4, height=3.5)
    for row in rows:
        x, share, bias = (scores.get(row, *each.column) for each in (accuracy, shape, shape.bias))
        name = shorten(row.label, 60) + ("‡" if x.inflated or share.inflated or bias.inflated else "")
        name += f", among {share.choices}" if share.choices else ""
        name += " (shape bias withheld)" if bias.withheld else ""
        look = {"linestyle": "", "label": name, "zorder": 3, "elinewidth": 0.8, **look_of(row)}
        for axes, y in ((left, share), (right, bias)):
            if x.estimate and y.estimate:
                axes.errorbar(x.estimate.mean, y.estimate.mean, error_bars(y.estimate), error_bars(x.estimate), **look)
    for chance in {found.mean for row in rows if (found := scores.get(row, shape.evaluation, CHANCE).estimate)}:
        draw_reference(left, chance, f"Chance among {100 / chance:.0f}")
    if shape.bias.references:
        resolve_name(shape.bias.references)(right)
    low, high = left.get_xlim()
    limits = max(0, low - 5 - (high - low) / 2), min(101, high + 2)
    left.set(xlabel=f"{accuracy.title} (%)", ylabel="Conflicts answered by shape (%)", xlim=limits)
    left.set_ylim(0, min(100, 1.15 * left.get_ylim()[1]))
    right.set(xlabel=f"{accuracy.title} (%)", ylabel="Shape bias (%)", xlim=limits, ylim=(0, 103))
    add_legend(figure)
    return figure
