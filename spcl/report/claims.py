"""The paper's claims as contrasts that are fixed here, before any data, and the verdicts that data give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from spcl.report.estimates import Estimate, estimate
from spcl.report.results import STYLE_SHARE, Results, method_name

SUPPORTED, CONTRADICTED, UNDECIDED, UNTESTED = "supported", "contradicted", "undecided", "not tested"
MATCH_MARGIN = 1.0  # points of accuracy by which "matches" may fall short
BASELINES = ("moco", "pcl")

Term = tuple[int, str, int | None]  # sign, method, epochs


@dataclass(frozen=True)
class Contrast:
    """A signed sum of scores, taken seed by seed, that the claim says is above `threshold`."""

    terms: tuple[Term, ...]
    evaluation: str = "linear"
    threshold: float = 0
    required: bool = False  # a claim that has others is undecided without this one


@dataclass(frozen=True)
class Finding:
    description: str
    threshold: float
    estimate: Estimate | None
    verdict: str


@dataclass(frozen=True)
class Claim:
    dataset: str
    statement: str
    findings: list[Finding]
    verdict: str


def contrasts(budgets: Sequence[int], switch_epoch: int) -> dict[str, list[Contrast]]:
    first, last = min(budgets), max(budgets)
    has_early_budget = first < last or first <= switch_epoch
    half = last // 2 if last % 2 == 0 else None

    def gain(method: str, other: str, epochs: int, evaluation: str = "linear") -> Contrast:
        return Contrast(((1, method, epochs), (-1, other, epochs)), evaluation)

    return {
        "S-PCL learns faster early on": [gain("spcl", other, first) for other in BASELINES if has_early_budget],
        "S-PCL then plateaus, and gains less late in training": [
            Contrast(((1, other, last), (-1, other, half), (-1, "spcl", last), (1, "spcl", half)))
            for other in BASELINES
        ],
        "A hybrid matches its baseline in half the epochs": [
            Contrast(((1, f"spcl+{other}", half), (-1, other, last)), threshold=-MATCH_MARGIN) for other in BASELINES
        ],
        **{
            f"{method_name(hybrid)} is best at the end": [gain(hybrid, other, last) for other in (*BASELINES, "spcl")]
            for hybrid in ("spcl+moco", "spcl+pcl")
        },
        "S-PCL is more robust to style": [gain("spcl", other, last, "style") for other in BASELINES],
        "Our check: it keeps a larger share of its accuracy under style": [
            gain("spcl", other, last, STYLE_SHARE) for other in BASELINES
        ],
        "Our check: its gain is due to the outline": [
            replace(gain("spcl", other, last), required=True) for other in ("spcl-shuffled", "spcl-box")
        ],
    }


def judge(found: Estimate | None, threshold: float) -> str:
    """By where the whole interval lies. One seed has no interval, and so is undecided."""
    if found is None or found.margin is None:
        return UNDECIDED
    if found.mean - found.margin > threshold:
        return SUPPORTED
    return CONTRADICTED if found.mean + found.margin < threshold else UNDECIDED


def combine(verdicts: Sequence[str]) -> str:
    """A claim needs all of its contrasts, so one that fails contradicts it."""
    if not verdicts:
        return UNTESTED
    if CONTRADICTED in verdicts:
        return CONTRADICTED
    return SUPPORTED if set(verdicts) == {SUPPORTED} else UNDECIDED


def judge_claims(study: Results) -> Iterator[Claim]:
    for dataset in study.datasets:
        budgets = [cell.epochs for cell, names in study.cells.items() if cell.dataset == dataset and "linear" in names]
        switch_epoch = study.datasets[dataset]["recipe"]["switch_epoch"]
        for statement, planned in contrasts(budgets, switch_epoch).items() if budgets else ():
            measured = {contrast: _measure(study, dataset, contrast) for contrast in planned}
            findings = list(filter(None, measured.values()))
            verdicts = [finding.verdict for finding in findings]
            if findings and any(contrast.required and not found for contrast, found in measured.items()):
                verdicts.append(UNDECIDED)
            yield Claim(dataset, statement, findings, combine(verdicts))


def _measure(study: Results, dataset: str, contrast: Contrast) -> Finding | None:
    """None if the study does not plan the contrast's cells. Until all its seeds are in, it is undecided."""
    rows = [(dataset, method, epochs or 0) for _, method, epochs in contrast.terms]
    evaluation = contrast.evaluation
    if not all(study.planned(row, "linear" if evaluation == "linear" else "style") for row in rows):
        return None
    scores = [study.scores(row, evaluation) for row in rows]
    seeds = sorted(set.intersection(*map(set, scores)))
    signs = [sign for sign, _, _ in contrast.terms]
    found = estimate(sum(sign * each[seed] for sign, each in zip(signs, scores, strict=True)) for seed in seeds)
    complete = all(study.is_complete(row, evaluation) for row in rows)
    description = _describe(contrast, study.datasets[dataset]["recipe"]["switch_epoch"])
    description += "" if complete else " (unfinished)"
    description += " (a run collapsed)" if any(study.collapsed(row, evaluation) for row in rows) else ""
    return Finding(description, contrast.threshold, found, judge(found, contrast.threshold) if complete else UNDECIDED)


def _describe(contrast: Contrast, switch_epoch: int) -> str:
    (_, method, epochs), (_, other, other_epochs), *rest = contrast.terms
    if rest:
        return f"Gain from {other_epochs} to {epochs} epochs: {method_name(method)} minus {method_name('spcl')}"
    score = {"linear": "", "style": "Style top-1: ", STYLE_SHARE: "Style as a share of linear top-1: "}[
        contrast.evaluation
    ]
    at = "" if epochs == other_epochs else f" at {epochs}"
    unswitched = " (the hybrid has not switched yet)" if "+" in method and (epochs or 0) <= switch_epoch else ""
    return f"{score}{method_name(method)}{at} minus {method_name(other)} at {other_epochs} epochs{unswitched}"
