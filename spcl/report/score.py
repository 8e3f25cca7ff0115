"""A score: one metric of one row, over its seeds, with the flags that qualify it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from spcl.evaluations.base import Evaluation
from spcl.evaluations.measures import UNLEAKED, Measurement
from spcl.evaluations.shown import MINUS
from spcl.outputs.results import Result, outdated_by
from spcl.report.estimates import Estimate, estimate
from spcl.report.folder import Row, Source, predictions_of

GAP = "–"
# Results of spcl 0.6 and before have the count of unleaked images only within a flag's reason.
OLD_REASON = re.compile(r"(.*); ([\d,]+) of the ([\d,]+) scored images have no known leak")


class Flag(NamedTuple):
    kind: Literal["inflated", "withheld", "collapsed"]
    reason: str
    model: str  # whose score it is on. A difference has the flags of both its sides
    seed: int
    unleaked: tuple[int, ...] = ()  # how many images have no known leak, and how many were scored

    @property
    def text(self) -> str:
        if not self.unleaked:
            return self.reason
        return "{}; {:,} of the {:,} scored images have no known leak".format(self.reason, *self.unleaked)


@dataclass(frozen=True)
class Score:
    """A number in a report. With no seeds it is a gap."""

    row: Row
    evaluation: str
    metric: str
    seeds: Mapping[int, Measurement | None] = field(default_factory=dict)  # None is withheld
    withheld: bool = False  # if one seed's is then the mean is, since that of the others would be biased
    complete: bool = True  # whether all its results are there
    flags: tuple[Flag, ...] = ()
    answered_by: str = ""
    choices: str = ""  # what the model chose its answers among, where that is not the data set's classes
    basis: Any = None  # its images and choice of answers. Two scores compare only if this is equal
    other_sources: tuple[Source, ...] = ()  # what it rests on, besides its own row's results
    keys: Mapping[str, str] = field(default_factory=dict)  # settings in which its model differs from its row's
    unleaked: "Score | None" = None  # the same metric on the images with no known leak
    change: "Score | None" = None  # from the initial model
    published: float | None = None
    has_papers_recipe: bool = True  # if not, its difference from the published value is not shown
    is_fixed: bool = False  # like a count of images, which has no noise
    level: float = 0.95  # of its interval over seeds
    signed: bool = False
    digits: int = 1

    @property
    def measured(self) -> dict[int, Measurement]:
        return {seed: each for seed, each in self.seeds.items() if each and not self.withheld}

    @cached_property
    def estimate(self) -> Estimate | None:
        found = estimate(self.measured, self.level)
        return replace(found, margin=None) if found and self.is_fixed else found

    @property
    def without_leaks(self) -> "Score":
        return self.unleaked if self.unleaked and self.unleaked.estimate else self

    @property
    def sources(self) -> tuple[Source, ...]:
        return ((self.row, self.evaluation), *self.other_sources)

    @property
    def collapsed(self) -> bool:
        return any(flag.kind == "collapsed" for flag in self.flags)

    @property
    def inflated(self) -> bool:
        return bool(self.estimate) and any(flag.kind == "inflated" for flag in self.flags)

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to show, and nothing to come."""
        return self.estimate is None and self.complete and not self.withheld and self.published is None

    @property
    def above_published(self) -> float | None:
        if self.estimate is None or self.published is None or not self.has_papers_recipe:
            return None
        return self.estimate.mean - self.published

    @property
    def short_text(self) -> str:
        if self.estimate is None:
            return "withheld" if self.withheld else GAP
        applies = {"†": self.collapsed, "‡": self.inflated, "*": not self.complete}
        return self.estimate.text(self.signed, self.digits) + "".join(mark for mark in applies if applies[mark])

    @property
    def small_print(self) -> list[str]:
        if self.estimate is None:
            return []
        lines = [self.estimate.interval_text(self.signed, self.digits)]
        if self.unleaked and self.unleaked.estimate:
            lines.append(f"({self.unleaked.estimate.whole_text(self.signed, self.digits)})")
        if self.change and self.change.estimate:
            lines.append(f"change {self.change.estimate.whole_text(True, self.digits)}")
        return list(filter(None, lines))

    @property
    def text(self) -> str:
        return " ".join([self.short_text, *self.small_print])

    def derive(self, metric: str, seeds: Mapping[int, Measurement], **changes: Any) -> "Score":
        """Another number of the same row, which keeps this one's classifier and flags."""
        reset: dict[str, Any] = {"withheld": False, "unleaked": None, "change": None, "published": None}
        return replace(self, metric=metric, seeds=seeds, **reset | changes)

    def minus(self, other: "Score") -> "Score":
        """Paired seed by seed and image by image. It is a gap if the two do not compare."""
        own, theirs = self.measured, other.measured if self.basis == other.basis else {}
        name = f"minus_{other.row.tag}_{self.metric.removeprefix(UNLEAKED)}"
        return self.derive(
            UNLEAKED + name if self.metric.startswith(UNLEAKED) else name,
            {seed: own[seed] - theirs[seed] for seed in own if seed in theirs},
            complete=self.complete and other.complete,
            flags=self.flags + other.flags,
            answered_by=MINUS.join(dict.fromkeys([self.answered_by, other.answered_by])),
            other_sources=self.other_sources + other.sources,
            unleaked=self.unleaked and other.unleaked and self.unleaked.minus(other.unleaked),
            signed=True,
        )

    def with_change(self, before: "Score") -> "Score":
        change = replace(self.minus(before), metric=f"change_{self.metric}", flags=self.flags, unleaked=None)
        return replace(self, change=change) if change.estimate else self


def stored_scores(row: Row, evaluation: Evaluation) -> Iterator[Score]:
    """The metrics of one evaluation, and the counts of its images."""
    name, results = evaluation.name, row.results[evaluation.name]
    measured = {seed: _measure(evaluation, result) for seed, result in results.items()}
    scores: dict[str, Score] = {}
    for metric in dict.fromkeys(metric for each in measured.values() for metric in each):
        seeds = {seed: each[metric] for seed, each in measured.items() if metric in each}
        first, plain = results[next(iter(seeds))], metric.removeprefix(UNLEAKED)
        scores[metric] = Score(
            row,
            name,
            metric,
            seeds,
            withheld=any(seeds.get(seed) is None for seed in results),
            complete=row.is_complete(name),
            flags=tuple(flag for seed in seeds for flag in _flags(results[seed], metric, row.title, seed)),
            answered_by=evaluation.answered_by(first, plain),
            choices=evaluation.choices(first["details"], plain),
            basis=(row.dataset, evaluation.basis(first["details"], plain)),
            signed=plain in evaluation.signed,
            digits=2 if plain.startswith(evaluation.fractions) else 1,
        )
    yield from (replace(score, unleaked=scores.get(UNLEAKED + metric)) for metric, score in scores.items())
    if any_score := next(iter(scores.values()), None):
        for metric, count in evaluation.counts(row.details(name)).items():
            counts = dict.fromkeys(results, Measurement(count))
            yield any_score.derive(f"count_{metric}", counts, flags=(), complete=True, is_fixed=True, digits=0)


def _measure(evaluation: Evaluation, result: Result) -> dict[str, Measurement | None]:
    """The stored metrics. Those that the result's rows reproduce have intervals."""
    rows = predictions_of(result)
    found = evaluation.measure_with_and_without_leaks(rows, result["details"]) if rows else {}
    return {
        metric: None if value is None else found.get(metric, Measurement(value)).checked_against(value)
        for metric, value in result["metrics"].items()
    }


def _flags(result: Result, metric: str, model: str, seed: int) -> Iterator[Flag]:
    details = result["details"]
    flag = Flag("withheld" if result["metrics"][metric] is None else "inflated", "", model, seed)
    for reason in (reason for reason, metrics in details.get("flags", {}).items() if metric in metrics):
        unleaked = details.get("unleaked", {}).get(reason, {}).get(metric, ())
        if old := OLD_REASON.fullmatch(reason):
            reason, unleaked = old[1], [int(count.replace(",", "")) for count in old.groups()[1:]]
        yield flag._replace(reason=reason, unleaked=tuple(unleaked))
    if version := outdated_by(result):
        yield flag._replace(reason=f"it was scored by spcl {version}, whose method has changed: run the study again")
    if details["collapsed"]:
        yield flag._replace(kind="collapsed", reason="its training collapsed")
