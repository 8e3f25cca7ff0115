"""Shape against accuracy: along each fine-tuned model's blend, and under blur, which raises shape bias for free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spcl.evaluations.dial import LOSS, Dial
from spcl.evaluations.measures import BIAS, BY_SHAPE, BY_TEXTURE, Measurement
from spcl.outputs.cells import TRAINING
from spcl.outputs.report_items import ReportItem
from spcl.report.folder import Row, without_repeats
from spcl.report.plotting import add_legend, look_of, panels, shorten
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.table import Line, Table, footnotes, with_notes

MOST_LOSS_DRAWN = 30
ABOVE_BLUR = "above_blur"
TITLES = {"top1": "Top-1", LOSS: "Points lost", BY_SHAPE: "By shape", BY_TEXTURE: "By texture", BIAS: "Shape bias"}
TITLES |= {ABOVE_BLUR: "Above blur"}
LABEL_GAP = 0.06  # the least distance between labelled points, as a share of the panel


@dataclass(frozen=True)
class Point:
    """One setting of a row's dial."""

    scores: ScoreTable
    row: Row
    setting: float

    def __getitem__(self, metric: str) -> Score:
        return self.scores.get(self.row, "dial", f"{metric}_{self.row.details('dial')['dial']}_{self.setting:g}")

    def lost(self, seed: int | None = None) -> float:
        """Points of accuracy."""
        if self[LOSS].estimate:
            return _number(self[LOSS], seed)
        return -_number(self["top1"].change, seed) if self.setting else 0


def _number(score: Score | None, seed: int | None = None) -> float:
    """One seed's, or the mean."""
    if score is None or score.estimate is None:
        return np.nan
    return score.estimate.mean if seed is None else score.measured.get(seed, Measurement(np.nan)).value


def _points(scores: ScoreTable, row: Row) -> list[Point]:
    return [Point(scores, row, setting) for setting in row.details("dial").get("settings", ())]


def changes(scores: ScoreTable, row: Row) -> Iterator[Score]:
    """From the initial model without blur."""
    for point in (point for point in _points(scores, row) if point.setting):
        for metric in ("top1", BY_SHAPE, BY_TEXTURE, BIAS):
            yield point[metric].with_change(scores.get(row.initial or row, "dial", f"{metric}_blur_0"))


def above_blur(scores: ScoreTable, row: Row) -> Iterator[Score]:
    """The points more by shape than blur gives for no greater a loss, where blur was measured that far."""
    blur = _points(scores, row.initial) if row.initial else []
    for point in _points(scores, row) if blur else ():
        gains = {}
        for seed, own in point[BY_SHAPE].measured.items():
            losses = np.maximum.accumulate([each.lost(seed) for each in blur])
            shares = np.maximum.accumulate([_number(each[BY_SHAPE], seed) for each in blur])
            if point.lost(seed) <= losses[-1]:
                gains[seed] = Measurement(own.value - float(np.interp(point.lost(seed), losses, shares)))
        if len(gains) == len(point[BY_SHAPE].measured):
            yield point[BY_SHAPE].derive(point[ABOVE_BLUR].metric, gains, signed=True)


def table(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    points = [point for row in without_repeats(rows) for point in _points(scores, row)]
    shown = [metric for metric in TITLES if any(point[metric].estimate for point in points)]
    lines: list[Line] = []
    for point in points:
        setting = f"{'blend' if point.row.initial else 'blur σ'} {point.setting:g}"
        setting += " (saved)" if point.row.initial and _saved_blend(point.row) == point.setting else ""
        keys = {"blend": f"{point.setting:g}"} if point.row.initial else {}
        found = {TITLES[metric]: replace(point[metric], keys=keys) for metric in shown}
        lines.append({**point.row.heading, "Dial": setting, **found})
    notes = ["Above blur is how many points more it answers by shape than blur does at the same loss of accuracy."]
    notes += footnotes(rows, Dial())
    for row in (row for row in rows if row.initial):
        for chosen in (result["details"] for result in row.finished(TRAINING)):
            how = f", chosen on {chosen['held_out']} held-out training images" if "held_out" in chosen else ""
            notes.append(f"{row.title} is saved, and scored elsewhere, at blend={chosen.get('blend', 1):g}{how}.")
    return with_notes(scores.folder, item, lines, *dict.fromkeys(notes))


def figure(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Figure:
    curves = {row: points for row in without_repeats(rows) if (points := _points(scores, row))}
    every = [point for points in curves.values() for point in points]
    labels = {BY_SHAPE: "Conflicts answered by shape (%)", BIAS: "Shape bias (%)"}
    if not any(point[BIAS].estimate for point in every):
        labels = {BY_SHAPE: "Retextured images answered by shape (%)"}
    drawn, (row_of_axes,) = panels(1, len(labels), width=4, height=3.6)
    is_estimated = any(point[LOSS].estimate for point in every)
    for axes, (metric, label) in zip(row_of_axes, labels.items(), strict=True):
        axes.set(xlabel=f"Points of accuracy lost{', estimated' if is_estimated else ''}", ylabel=label)
        labelled: list[tuple[str, float, float, Row]] = []
        for row, points in curves.items():
            name, look = shorten(row.long_title, 36), look_of(row, list(curves))
            if row.initial:
                name += "‡, by blend" if any(point[metric].inflated for point in points) else ", by blend"
                points = [*_points(scores, row.initial)[:1], *points]
            else:
                name, look["linestyle"] = f"{name}, by the σ of blur", "--"
            settings = [point.setting for point in points]
            xs, ys = [point.lost() for point in points], [_number(point[metric]) for point in points]
            axes.plot(xs, ys, ms=4, label=name, **look)
            for point, x in zip(points, xs, strict=True):
                if (found := point[metric].estimate) and found.interval:
                    axes.vlines(x, *found.interval, color=look["color"], linewidth=0.8, alpha=0.3)
            if row.initial and (blend := _saved_blend(row)) is not None and blend <= settings[-1]:
                x, y = np.interp(blend, settings, xs), np.interp(blend, settings, ys)
                axes.plot(x, y, "o", ms=11, color="black", fillstyle="none", label=f"Saved, at blend={blend:g}")
            labelled += [(f"{each:g}", x, y, row) for each, x, y in zip(settings, xs, ys, strict=True) if each]
        axes.set_xlim(right=min(axes.get_xlim()[1], MOST_LOSS_DRAWN))
        _label_points(axes, labelled)
    add_legend(drawn)
    return drawn


def _saved_blend(row: Row) -> float | None:
    """The mean over seeds, which may each choose their own."""
    blends = [result["details"].get("blend", 1) for result in row.finished(TRAINING)]
    return round(float(np.mean(blends)), 3) if blends else None


def _label_points(axes: Axes, points: Sequence[tuple[str, float, float, Row]]) -> None:
    """Blends are labelled above their curve and blurs below. Points that lie close together get no label."""
    axes.get_ylim()  # brings the limits up to date
    places = axes.transLimits.transform(np.reshape([point[1:3] for point in points], (-1, 2)))
    for (text, x, y, row), place in zip(points, places, strict=True):
        if (np.linalg.norm(places - place, axis=1) < LABEL_GAP).sum() == 1:
            offset, side = ((-5, 5), "right") if row.initial else ((3, -10), "left")
            axes.annotate(text, (x, y), offset, textcoords="offset points", ha=side, size=8, c=look_of(row)["color"])
