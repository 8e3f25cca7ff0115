"""Shape against accuracy: along each fine-tuned model's blend, and under blur, which raises shape bias for free."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import ReportItem, Row
from spcl.report.estimates import Estimate, Measurement, estimate, paired
from spcl.report.headlines import BIAS, BY_SHAPE
from spcl.report.plotting import PALETTE, add_legend, panels, shorten
from spcl.report.results import Results
from spcl.report.table import Line, Metric, Table, Value, value_of, with_notes

MOST_LOSS_DRAWN = 30


@dataclass(frozen=True)
class Point:
    setting: float
    values: dict[str, Value]  # by metric, with the change from the initial model

    def score(self, metric: str, seed: int | None = None) -> float:
        """One seed's, or the mean."""
        return _number(self.values[metric].estimate, seed)

    def lost(self, seed: int | None = None) -> float:
        """Points of accuracy."""
        if self.values["expected_loss"].estimate:
            return self.score("expected_loss", seed)
        return -_number(self.values["top1"].change, seed) if self.setting else 0


def _number(found: Estimate | None, seed: int | None) -> float:
    found = found if seed is None or found is None else found.by_seed.get(seed)
    return found.mean if found else np.nan


def _points(results: Results, row: Row) -> list[Point]:
    details = results.details(row, "dial")
    initial = results.initial_of(row) or row

    def value(metric: str, setting: float) -> Value:
        name = f"{metric}_{details['dial']}_{setting:g}"
        change = paired(results.scores(row, "dial", name), results.scores(initial, "dial", f"{metric}_blur_0"))
        has_change = setting and metric != "expected_loss"
        return replace(value_of(results, row, "dial", name), change=change if has_change else None)

    metrics = ("top1", "expected_loss", BY_SHAPE, "conflict_by_texture", BIAS)
    return [Point(setting, {each: value(each, setting) for each in metrics}) for setting in details.get("settings", ())]


def above_blur(point: Point, blur: list[Point]) -> Estimate | None:
    """The points more by shape than blur gives for no greater a loss. None where blur was not measured so far."""
    gains, found = {}, point.values[BY_SHAPE].estimate
    for seed in found.by_seed if found and blur else ():
        losses = np.maximum.accumulate([each.lost(seed) for each in blur])
        shares = np.maximum.accumulate([each.score(BY_SHAPE, seed) for each in blur])
        if not point.lost(seed) <= losses[-1]:
            return None
        gains[seed] = Measurement(point.score(BY_SHAPE, seed) - float(np.interp(point.lost(seed), losses, shares)))
    return estimate(gains)


def dial(results: Results, item: ReportItem) -> Table:
    curves = {row: _points(results, row) for row in results.without_repeats(item.rows)}
    titles = {"top1": "Top-1", "expected_loss": "Points lost", BY_SHAPE: "By shape"}
    titles |= {"conflict_by_texture": "By texture", BIAS: "Shape bias"}
    shown = [key for key in titles if any(point.values[key].estimate for each in curves.values() for point in each)]
    rows: list[Line] = []
    for row, points in curves.items():
        initial = results.initial_of(row)
        blur = _points(results, initial) if initial else []
        for point in points:
            gain = above_blur(point, blur)
            metric = Metric(row, "dial", f"above_blur_blend_{point.setting:g}")
            above = replace(
                point.values[BY_SHAPE], estimate=gain, change=None, unleaked=None, signed=True, metric=metric
            )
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
    curves = {row: points for row in results.without_repeats(item.rows) if (points := _points(results, row))}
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
            points = [*_points(results, initial)[:1], *points] if initial else points
            places = [(point.lost(), point.score(metric)) for point in points]
            name += f"{marked}, by blend" if initial else ", by the σ of blur"
            axes.plot(*zip(*places, strict=True), marker="o", ms=3.5, label=name, **look)
            for point in points:
                if (found := point.values[metric].estimate) and found.interval:
                    axes.vlines(point.lost(), *found.interval, color=look["color"], linewidth=0.8, alpha=0.3)
            for point, xy in list(zip(points, places, strict=True))[1:]:
                if len(curves) > 2 and point.setting != 1:  # the labels would cover one another
                    continue
                offset: dict[str, Any] = {"xytext": (-3, 3) if initial else (3, -9), "textcoords": "offset points"}
                offset["ha"] = "right" if initial else "left"
                axes.annotate(f"{point.setting:g}", xy, fontsize=7, color=look["color"], **offset)
        axes.set_xlim(right=min(axes.get_xlim()[1], MOST_LOSS_DRAWN))
    add_legend(figure)
    return figure
