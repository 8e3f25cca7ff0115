"""The paper's claims as contrasts that are fixed here, before any data, and the verdicts that data give them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

import numpy as np

from spcl.evaluations.measures import Measurement, group, weighted_sum
from spcl.outputs.report_items import ReportItem, RowKey, as_planned, usual_name
from spcl.outputs.results import outdated_by
from spcl.report.estimates import Estimate
from spcl.report.folder import Row, by_dataset
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.study import describe_row, method_name
from spcl.report.table import Line, Table, with_notes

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
    score: Score
    verdict: str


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


def judge_claims(scores: ScoreTable) -> Iterator[Claim]:
    scored = [row for row in scores.folder.rows_of("tables/claims") if "linear" in row.planned]
    for dataset, rows in by_dataset(scored).items():
        # A longer run of a baseline, added to reach S-PCL's accuracy, must not move the end of training.
        budgets = [row.epochs for row in rows if usual_name(row.method) == "spcl"] or [row.epochs for row in rows]
        for statement, ways in cases(budgets, _switch_epoch(scores, dataset)).items():
            by_case = [[_find(scores, dataset, contrast, len(ways)) for contrast in case] for case in ways]
            verdict = combine(by_case)
            findings = [finding for each in by_case for finding in each if verdict != UNTESTED]
            yield Claim(dataset, statement, findings, verdict)


def claim_scores(scores: ScoreTable) -> Iterator[Score]:
    return (finding.score for claim in judge_claims(scores) for finding in claim.findings)


def table_of_claims(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    lines: list[Line] = []
    for claim in judge_claims(scores):
        for each in claim.findings or [Finding("The study lacks its cells", 0, Score(rows[0], "", ""), "")]:
            line: Line = {"Data set": claim.dataset, "Claim": claim.statement, "Verdict": claim.verdict}
            claimed = f"above {each.threshold:g}".replace("-", "−") if claim.findings else ""
            line |= {
                "Contrast": each.description,
                "Difference": each.score,
                "Claimed": claimed,
                "Finding": each.verdict,
            }
            lines.append(line)
    return with_notes(scores.folder, item, lines, "Differences are in points, paired by seed, without leaked images.")


def _row(scores: ScoreTable, key: RowKey) -> Row:
    """One that the study lacks plans nothing."""
    planned = {key: row for key, row in scores.folder.rows.items() if row.planned}
    return planned.get(as_planned(planned, key)) or describe_row(key, {}, scores.folder.saved)


def _find(scores: ScoreTable, dataset: str, contrast: Contrast | AtEqualAccuracy, case_count: int) -> Finding:
    if isinstance(contrast, AtEqualAccuracy):
        return _at_equal_accuracy(scores, dataset, contrast.baseline)
    rows = [_row(scores, (dataset, method, epochs)) for _, method, epochs in contrast.terms]
    description, evaluation = _describe(contrast), contrast.evaluation
    if lacking := [f"{row.method} at {row.epochs} epochs" for row in rows if evaluation not in row.planned]:
        description += f" (add {evaluation} scores of {' and '.join(lacking)})"
        return Finding(description, contrast.threshold, Score(rows[0], "", ""), MISSING)
    terms = [scores.get(row, evaluation).without_leaks for row in rows]
    signs = [sign for sign, _, _ in contrast.terms]
    seeds = sorted(set.intersection(*(set(term.measured) for term in terms)))
    sums = {seed: weighted_sum([term.measured[seed] for term in terms], signs) for seed in seeds}
    # A claim with two cases has two chances of a lucky seed, so they share the 5% (Bonferroni).
    level = 1 - 0.05 / case_count
    if case_count > 1 and len(seeds) > 1:
        description += f", {level:.1%} interval"
    caveats = _caveats(rows, [evaluation])
    if any("+" in row.method and row.epochs <= _switch_epoch(scores, dataset) for row in rows):
        caveats.append("the hybrid has not switched yet")
    name = "".join(
        f"{'plus' if sign > 0 else 'minus'}_{row.tag}_" for sign, row in zip(signs[1:], rows[1:], strict=True)
    )
    others = tuple((row, evaluation) for row in rows)
    score = terms[0].derive(f"claim_{name}top1", sums, flags=(), signed=True, other_sources=others, level=level)
    return _finding(description, contrast.threshold, score, caveats)


def _at_equal_accuracy(scores: ScoreTable, dataset: str, baseline: str) -> Finding:
    description = f"Style top-1 at equal linear top-1: {method_name('spcl')} minus {method_name(baseline)}"
    scored = ("linear", "style")
    planned = [row for row in scores.folder.rows_of("tables/claims") if row.planned.keys() >= set(scored)]
    by_method = group((usual_name(row.method), row) for row in planned if row.dataset == dataset)
    rows = {name: by_method.get(name, []) for name in ("spcl", baseline)}
    gap, both = Score(_row(scores, (dataset, baseline, 0)), "", ""), [*rows["spcl"], *rows[baseline]]
    if lacking := [method for method in rows if not rows[method]]:
        return Finding(f"{description} (add linear and style scores of {' and '.join(lacking)})", 0, gap, MISSING)
    own, other = _curves(scores, rows["spcl"]), _curves(scores, rows[baseline])
    caveats = _caveats(both, scored)
    levels = {seed: min(max(own[seed])[0], max(other[seed])[0]) for seed in sorted(own.keys() & other.keys())}
    # Leaving out a seed whose ranges do not meet would choose seeds by their results.
    if apart := [seed for seed, level in levels.items() if level < max(min(own[seed])[0], min(other[seed])[0])]:
        behind, ahead = (baseline, "spcl") if max(other[apart[0]]) < max(own[apart[0]]) else ("spcl", baseline)
        advice = (
            f"their accuracies do not overlap in {len(apart)} of {len(levels)} seeds: "
            f"add a longer budget of {behind} or a shorter one of {ahead}"
        )
        return _finding(description, 0, gap, caveats or [advice])
    gains = {seed: Measurement(_style_at(at, own[seed]) - _style_at(at, other[seed])) for seed, at in levels.items()}
    metric, others = f"claim_minus_{baseline}_at_equal_accuracy_top1", tuple(product(both, scored))
    score = scores.get(rows["spcl"][-1], "style").derive(metric, gains, flags=(), signed=True, other_sources=others)
    return _finding(description + (f" at {fmean(levels.values()):.1f}%" if levels else ""), 0, score, caveats)


def _curves(scores: ScoreTable, rows: Sequence[Row]) -> Mapping[int, Curve]:
    """Each seed's curve."""
    curves: dict[int, Curve] = {}
    for row in rows:
        linear, style = (scores.get(row, name).without_leaks.measured for name in ("linear", "style"))
        for seed in linear.keys() & style.keys():
            curves.setdefault(seed, []).append((linear[seed].value, style[seed].value))
    return curves


def _style_at(level: float, curve: Curve) -> float:
    """Interpolate the style top-1 at the linear top-1 `level`. Budgets that tie count as their mean."""
    accuracies = sorted({linear for linear, _ in curve})
    styles = [fmean(style for linear, style in curve if linear == each) for each in accuracies]
    return float(np.interp(level, accuracies, styles))


def _caveats(rows: Sequence[Row], evaluations: Sequence[str]) -> list[str]:
    """The reasons, if any, why these scores cannot decide a contrast."""
    sources = list(product(rows, evaluations))
    results = [result for row, name in sources for result in row.finished(name)]
    applies = {
        "unfinished": not all(row.is_complete(name) for row, name in sources),
        "a run collapsed": any(result["details"]["collapsed"] for result in results),
        "scored by an earlier spcl: run the study again": any(map(outdated_by, results)),
    }
    return [caveat for caveat in applies if applies[caveat]]


def _finding(description: str, threshold: float, score: Score, caveats: Sequence[str]) -> Finding:
    if caveats:
        return Finding(f"{description} ({'; '.join(caveats)})", threshold, score, UNDECIDED)
    return Finding(description, threshold, score, judge(score.estimate, threshold))


def _switch_epoch(scores: ScoreTable, dataset: str) -> int:
    return scores.folder.datasets[dataset]["recipe"]["switch_epoch"]


def _describe(contrast: Contrast) -> str:
    (_, method, epochs), (_, other, other_epochs), *rest = contrast.terms
    if rest:
        return f"Gain from {other_epochs} to {epochs} epochs: {method_name(method)} minus {method_name('spcl')}"
    score = "Style top-1: " if contrast.evaluation == "style" else ""
    at = "" if epochs == other_epochs else f" at {epochs}"
    return f"{score}{method_name(method)}{at} minus {method_name(other)} at {other_epochs} epochs"
