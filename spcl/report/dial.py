"""Shape against accuracy: along each fine-tuned model's blend, and under blur, which raises shape bias for free."""

from dataclasses import dataclass, replace

import numpy as np
from matplotlib.figure import Figure

from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.estimates import Estimate
from spcl.report.plotting import PALETTE, add_legend, panels, shorten
from spcl.report.results import Results
from spcl.report.table import Line, Table, Value, value_of, with_notes

BY_SHAPE, BIAS = "conflict_by_shape", "shape_bias"
MOST_LOSS_DRAWN = 30


@dataclass(frozen=True)
class Point:
    setting: float
    lost: float  # points of accuracy
    values: dict[str, Value]  # by metric, with the change from the initial model

    def mean(self, metric: str) -> float:
        found = self.values[metric].estimate
        return found.mean if found else np.nan


def _points(results: Results, row: Row) -> list[Point]:
    details = results.details(row, "dial")
    initial = results.initial_of(row) or row

    def value(metric: str, setting: float) -> Value:
        found = value_of(results, row, "dial", f"{metric}_{details['dial']}_{setting:g}")
        before = results.mean(initial, "dial", f"{metric}_blur_0")
        if not (setting and before and found.estimate) or metric == "expected_loss":
            return replace(found, change=None)
        return replace(found, change=Estimate(found.estimate.mean - before.mean, None, found.estimate.seeds))

    points = []
    for setting in details.get("settings", ()):
        values = {
            each: value(each, setting) for each in ("top1", "expected_loss", BY_SHAPE, "conflict_by_texture", BIAS)
        }
        change, expected = values["top1"].change, values["expected_loss"].estimate
        lost = expected.mean if expected else -change.mean if change else np.nan if setting else 0
        points.append(Point(setting, lost, values))
    return points


def above_blur(lost: float, by_shape: float, blur: list[Point]) -> float | None:
    """The points more by shape than blur gives for no greater a loss. None where blur was not measured so far."""
    losses = np.maximum.accumulate([point.lost for point in blur])
    shares = np.maximum.accumulate([point.mean(BY_SHAPE) for point in blur])
    return by_shape - float(np.interp(lost, losses, shares)) if blur and lost <= losses[-1] else None


def dial(results: Results, item: ReportItem) -> Table:
    curves = {row: _points(results, row) for row in item.rows}
    titles = {"top1": "Top-1", "expected_loss": "Points lost", BY_SHAPE: "By shape"}
    titles |= {"conflict_by_texture": "By texture", BIAS: "Shape bias"}
    shown = [key for key in titles if any(point.values[key].estimate for each in curves.values() for point in each)]
    rows: list[Line] = []
    for row, points in curves.items():
        initial = results.initial_of(row)
        for point in points:
            gain = above_blur(point.lost, point.mean(BY_SHAPE), curves.get(initial, [])) if initial else None
            above = Value(None if gain is None else Estimate(gain, None, 1), signed=True)
            above = replace(above, flags=point.values[BY_SHAPE].flags, row_name=point.values[BY_SHAPE].row_name)
            setting = f"blend {point.setting:g}" if initial else f"blur σ {point.setting:g}"
            rows.append([*results.heading(row), setting, *(point.values[key] for key in shown), above])
    columns = [*results.row_columns, "Dial", *(titles[key] for key in shown), "Above blur"]
    return with_notes(results, item, columns, rows, *_notes(results, item))


def _notes(results: Results, item: ReportItem) -> list[str]:
    notes = ["Above blur is how many points more it answers by shape than blur does at the same loss of accuracy."]
    for row in item.rows:
        if details := results.details(row, "dial"):
            notes.append(f"Accuracy is {details['accuracy_on']}. By shape is on {details['shape_on']}.")
        for trained in results.finished(row, TRAINING).values() if results.initial_of(row) else ():
            chosen, name = trained["details"], results.label(row).splitlines()[0]
            how = f", chosen on {chosen['held_out']} held-out training images" if "held_out" in chosen else ""
            notes.append(f"{name} is scored elsewhere at blend={chosen.get('blend', 1):g}{how}.")
    return list(dict.fromkeys(notes))


def dial_curves(results: Results, item: ReportItem) -> Figure:
    curves = {row: points for row in item.rows if (points := _points(results, row))}
    labels = {BY_SHAPE: "Conflicts answered by shape (%)", BIAS: "Shape bias (%)"}
    if not any(point.values[BIAS].estimate for points in curves.values() for point in points):
        labels = {BY_SHAPE: "Retextured images answered by shape (%)"}
    figure, (row_of_axes,) = panels(1, len(labels), width=4.2, height=3.6)
    is_estimated = any(point.values["expected_loss"].estimate for points in curves.values() for point in points)
    for axes, (metric, label) in zip(row_of_axes, labels.items(), strict=True):
        axes.set(xlabel=f"Points of accuracy lost{', estimated' if is_estimated else ''}", ylabel=label)
        for place, (row, points) in enumerate(curves.items()):
            initial, name = results.initial_of(row), shorten(results.label(row).replace("\n", ", "), 50)
            marked = (
                "‡" if any(point.values[metric].flags and point.values[metric].estimate for point in points) else ""
            )
            look = {
                "color": PALETTE[(place - 1) % len(PALETTE)] if initial else "#777777",
                "linestyle": "-" if initial else "--",
            }
            points = [*curves.get(initial, [])[:1], *points] if initial else points
            places = [(point.lost, point.mean(metric)) for point in points]
            name += f"{marked}, by blend" if initial else ", by the σ of blur"
            axes.plot(*zip(*places, strict=True), marker="o", ms=3.5, label=name, **look)
            for point, xy in list(zip(points, places, strict=True))[1:]:
                offset = {"xytext": (-4, 5) if initial else (3, -9), "textcoords": "offset points"}
                axes.annotate(f"{point.setting:g}", xy, fontsize=7, color=look["color"], **offset)
        axes.set_xlim(right=min(axes.get_xlim()[1], MOST_LOSS_DRAWN))
    add_legend(figure)
    return figure
