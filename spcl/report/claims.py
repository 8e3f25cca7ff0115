"""The paper's claims as contrasts that are fixed here, before any data, and the verdicts that data give them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import stdtrit

from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.report_items import Row
from spcl.outputs.results import outdated_by
from spcl.report.estimates import Estimate, Measurement, estimate, weighted_sum
from spcl.report.results import Results, method_name
from spcl.report.table import Metric, Value

SUPPORTED, CONTRADICTED, UNDECIDED, UNTESTED = "supported", "contradicted", "undecided", "not tested"
MISSING = "missing"  # of a contrast whose cells the study does not plan
MATCH_MARGIN = 1.0  # points of accuracy by which "matches" may fall short
BASELINES = ("moco", "pcl")
CONTROLS = ("spcl-shuffled", "spcl-box", "spcl-ellipse")

Term = tuple[int, str, int]  # sign, method, epochs
Curve = list[tuple[float, float]]  # one seed's linear and style top-1 at each budget


@dataclass(frozen=True)
class Contrast:
    """A signed sum of scores, taken seed by seed, that the claim says is above `threshold`."""

    terms: tuple[Term, ...]
    evaluation: str = "linear"
    threshold: float = 0


@dataclass(frozen=True)
class AtEqualAccuracy:
    """S-PCL's style top-1 minus a baseline's, seed by seed, at the highest linear top-1 that both reach."""

    baseline: str


Case = Sequence[Contrast | AtEqualAccuracy]  # one way for a claim to be true, which needs all of these


@dataclass(frozen=True)
class Finding:
    description: str
    threshold: float
    value: Value
    verdict: str

    @property
    def estimate(self) -> Estimate | None:
        return self.value.estimate


@dataclass(frozen=True)
class Claim:
    dataset: str
    statement: str
    findings: list[Finding]  # none if it is not tested
    verdict: str


def cases(budgets: Sequence[int], switch_epoch: int) -> dict[str, list[Case]]:
    """For each claim, the ways in which it can be true."""
    last = max(budgets)
    # The paper's lead is "within the first 100 epochs", its switch epoch. By 200 its own MoCo is ahead.
    early = max((each for each in budgets if each <= switch_epoch and each < last), default=min(budgets))
    half = last // 2
    has_half = last % 2 == 0

    def gain(method: str, other: str, epochs: int, evaluation: str = "linear") -> Contrast:
        return Contrast(((1, method, epochs), (-1, other, epochs)), evaluation)

    def smaller_late_gain(other: str) -> Contrast:
        return Contrast(((1, other, last), (-1, other, half), (-1, "spcl", last), (1, "spcl", half)))

    def match(other: str) -> Contrast:
        return Contrast(((1, f"spcl+{other}", half), (-1, other, last)), threshold=-MATCH_MARGIN)

    return {
        "S-PCL learns faster early on": [[gain("spcl", other, early) for other in BASELINES if early <= switch_epoch]],
        "S-PCL then plateaus, and gains less late in training": [
            [smaller_late_gain(other) for other in BASELINES if has_half]
        ],
        "Each hybrid matches its baseline in half the epochs": [[match(other) for other in BASELINES if has_half]],
        "The better hybrid is best at the end": [
            [gain(f"spcl+{second}", other, last) for other in (*BASELINES, "spcl")] for second in BASELINES
        ],
        "S-PCL is more robust to style": [[gain("spcl", other, last, "style") for other in BASELINES]],
        "Our check: it is more robust than a baseline of equal accuracy": [list(map(AtEqualAccuracy, BASELINES))],
        "Our check: its gain is due to the outline": [[gain("spcl", other, last) for other in CONTROLS]],
    }


def judge(found: Estimate | None, threshold: float) -> str:
    """The verdict, from which side of `threshold` the whole interval lies on. One seed is undecided."""
    if found is None or found.margin is None:
        return UNDECIDED
    if found.mean - found.margin > threshold:
        return SUPPORTED
    return CONTRADICTED if found.mean + found.margin < threshold else UNDECIDED


def combine(by_case: Sequence[Sequence[Finding]]) -> str:
    """A claim's verdict. One contradicted contrast decides its case, whatever other runs are missing or collapsed."""
    verdicts = [{finding.verdict for finding in findings} for findings in by_case]
    if all(each <= {MISSING} for each in verdicts):
        return UNTESTED
    if {SUPPORTED} in verdicts:
        return SUPPORTED
    return CONTRADICTED if all(CONTRADICTED in each for each in verdicts) else UNDECIDED


def judge_claims(study: Results) -> Iterator[Claim]:
    for dataset in study.datasets:
        scored = [cell for cell, names in study.cells.items() if cell.dataset == dataset and "linear" in names]
        # A longer run of a baseline, added to reach S-PCL's accuracy, must not move the end of training.
        budgets = [cell.epochs for cell in scored if cell.method == "spcl"] or [cell.epochs for cell in scored]
        if not budgets:
            continue
        for statement, ways in cases(budgets, _switch_epoch(study, dataset)).items():
            by_case = [[_find(study, dataset, contrast, len(ways)) for contrast in case] for case in ways]
            verdict = combine(by_case)
            findings = [finding for each in by_case for finding in each if verdict != UNTESTED]
            yield Claim(dataset, statement, findings, verdict)


def _find(study: Results, dataset: str, contrast: Contrast | AtEqualAccuracy, case_count: int) -> Finding:
    if isinstance(contrast, AtEqualAccuracy):
        return _at_equal_accuracy(study, dataset, contrast.baseline)
    rows: list[Row] = [(dataset, method, epochs) for _, method, epochs in contrast.terms]
    description, evaluation = _describe(contrast), contrast.evaluation
    if lacking := [f"{row[1]} at {row[2]} epochs" for row in rows if not study.planned(row, evaluation)]:
        description += f" (add {evaluation} scores of {' and '.join(lacking)})"
        return Finding(description, contrast.threshold, Value(None), MISSING)
    scores = [_top1(study, row, evaluation) for row in rows]
    seeds = sorted(set.intersection(*map(set, scores)))
    signs = [sign for sign, _, _ in contrast.terms]
    found = estimate({seed: weighted_sum([each[seed] for each in scores], signs) for seed in seeds})
    if case_count > 1 and found and found.margin is not None:
        # A claim with two cases has two chances of a lucky seed, so they share the 5% (Bonferroni).
        widening = stdtrit(found.seeds - 1, 1 - 0.025 / case_count) / stdtrit(found.seeds - 1, 0.975)
        found = replace(found, margin=float(found.margin * widening))
        description += f", {100 - 5 / case_count:g}% interval"
    caveats = _caveats(study, rows, [evaluation])
    if any("+" in method and epochs <= _switch_epoch(study, dataset) for _, method, epochs in rows):
        caveats.append("the hybrid has not switched yet")
    terms = "".join(
        f"{'plus' if sign > 0 else 'minus'}_{study.tag(row)}_" for sign, row in zip(signs[1:], rows[1:], strict=True)
    )
    metric, sources = Metric(rows[0], evaluation, f"claim_{terms}top1"), tuple((row, evaluation) for row in rows)
    return _finding(description, contrast.threshold, Value(found, signed=True, metric=metric, sources=sources), caveats)


def _at_equal_accuracy(study: Results, dataset: str, baseline: str) -> Finding:
    description = f"Style top-1 at equal linear top-1: {method_name('spcl')} minus {method_name(baseline)}"
    scored = {"linear", "style"}
    planned = sorted({cell[:3] for cell, names in study.cells.items() if scored <= set(names)})
    rows = {method: [row for row in planned if row[:2] == (dataset, method)] for method in ("spcl", baseline)}
    if lacking := [method for method in rows if not rows[method]]:
        return Finding(
            f"{description} (add linear and style scores of {' and '.join(lacking)})", 0, Value(None), MISSING
        )
    own, other = _curves(study, rows["spcl"]), _curves(study, rows[baseline])
    caveats = _caveats(study, [*rows["spcl"], *rows[baseline]], sorted(scored))
    levels = {seed: min(max(own[seed])[0], max(other[seed])[0]) for seed in sorted(own.keys() & other.keys())}
    # Leaving out a seed whose ranges do not meet would choose seeds by their results.
    if apart := [seed for seed, level in levels.items() if level < max(min(own[seed])[0], min(other[seed])[0])]:
        behind, ahead = (baseline, "spcl") if max(other[apart[0]]) < max(own[apart[0]]) else ("spcl", baseline)
        advice = (
            f"their accuracies do not overlap in {len(apart)} of {len(levels)} seeds: "
            f"add a longer budget of {behind} or a shorter one of {ahead}"
        )
        return _finding(description, 0, Value(None), caveats or [advice])
    gains = {seed: _style_at(level, own[seed]) - _style_at(level, other[seed]) for seed, level in levels.items()}
    found = Value(
        estimate({seed: Measurement(gain) for seed, gain in gains.items()}),
        signed=True,
        metric=Metric(rows["spcl"][-1], "style", f"claim_minus_{baseline}_at_equal_accuracy_top1"),
        sources=tuple((row, name) for each in rows.values() for row in each for name in sorted(scored)),
    )
    return _finding(description + (f" at {fmean(levels.values()):.1f}%" if levels else ""), 0, found, caveats)


def _top1(study: Results, row: Row, evaluation: str) -> dict[int, Measurement]:
    """Each seed's top-1, without any held-out images that leaked."""
    return study.scores(row, evaluation, f"{UNLEAKED}top1") or study.scores(row, evaluation)


def _curves(study: Results, rows: Sequence[Row]) -> Mapping[int, Curve]:
    """Each seed's curve."""
    curves: dict[int, Curve] = {}
    for row in rows:
        linear, style = _top1(study, row, "linear"), _top1(study, row, "style")
        for seed in linear.keys() & style.keys():
            curves.setdefault(seed, []).append((linear[seed].value, style[seed].value))
    return curves


def _style_at(level: float, curve: Curve) -> float:
    """Interpolate the style top-1 at the linear top-1 `level`. Budgets that tie count as their mean."""
    accuracies = sorted({linear for linear, _ in curve})
    styles = [fmean(style for linear, style in curve if linear == each) for each in accuracies]
    return float(np.interp(level, accuracies, styles))


def _caveats(study: Results, rows: Sequence[Row], evaluations: Sequence[str]) -> list[str]:
    """The reasons, if any, why these scores cannot decide a contrast."""
    scores = [(row, evaluation) for row in rows for evaluation in evaluations]
    applies = {
        "unfinished": not all(study.is_complete(*each) for each in scores),
        "a run collapsed": any(study.collapsed(*each) for each in scores),
        "scored by an earlier spcl: run the study again": any(
            outdated_by(result) for each in scores for result in study.finished(*each).values()
        ),
    }
    return [caveat for caveat in applies if applies[caveat]]


def _finding(description: str, threshold: float, found: Value, caveats: Sequence[str]) -> Finding:
    if caveats:
        return Finding(f"{description} ({'; '.join(caveats)})", threshold, found, UNDECIDED)
    return Finding(description, threshold, found, judge(found.estimate, threshold))


def _switch_epoch(study: Results, dataset: str) -> int:
    return study.datasets[dataset]["recipe"]["switch_epoch"]


def _describe(contrast: Contrast) -> str:
    (_, method, epochs), (_, other, other_epochs), *rest = contrast.terms
    if rest:
        return f"Gain from {other_epochs} to {epochs} epochs: {method_name(method)} minus {method_name('spcl')}"
    score = "Style top-1: " if contrast.evaluation == "style" else ""
    at = "" if epochs == other_epochs else f" at {epochs}"
    return f"{score}{method_name(method)}{at} minus {method_name(other)} at {other_epochs} epochs"
