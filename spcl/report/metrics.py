"""metrics.csv: each seed's stored scores, and every number that a table derives from them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from spcl.evaluation.scores import UNLEAKED
from spcl.outputs.cells import TRAINING, Cell
from spcl.report.estimates import Estimate, Measurement, estimate
from spcl.report.results import Results, flags_of, rounded
from spcl.report.table import Metric, Table, Value

COLUMNS = ("dataset", "method", "epochs", "seed", "evaluation", "metric", "value", "low", "high", "flag", "answered_by")
COLLAPSED = "its training collapsed"
Line = dict[str, Any]


def metric_lines(results: Results, tables: Iterable[Table]) -> list[Line]:
    lines = {(cell, line["evaluation"], line["metric"]): line for cell, line in _stored(results)}
    for value in (value for table in tables for value in table.values):
        for metric, found, flags in _numbers_of(value):
            for seed, own in found.by_seed.items():
                cell = Cell(*metric.row, seed)
                line = _line(results, cell, metric, own, found, flags)
                line["answered_by"] = value.answered_by or results.answered_by(*value.sources[0], "top1")
                lines.setdefault((cell, metric.evaluation, metric.name), line)
    return [lines[key] for key in sorted(lines, key=lambda key: key[:2])]


def _stored(results: Results) -> Iterator[tuple[Cell, Line]]:
    means: dict[Metric, Estimate | None] = {}
    for cell, names in results.cells.items():
        for name in set(names) - {TRAINING}:
            result = results.read(cell.result(name)) or {"metrics": {}}
            for metric, value in ((Metric(cell[:3], name, each), value) for each, value in result["metrics"].items()):
                if metric not in means:
                    means[metric] = results.mean(*metric)
                flags = [*flags_of(result, metric.name), *[COLLAPSED] * result["details"]["collapsed"]]
                interval = None if value is None else results.measurement(cell, name, metric.name).interval
                own = None if value is None else Estimate(value, interval=interval)
                line = _line(results, cell, metric, own, means[metric], flags)
                yield cell, line | {"answered_by": results.answered_by(*metric)}


def _numbers_of(value: Value) -> Iterator[tuple[Metric, Estimate, list[str]]]:
    if value.metric is None:
        return
    flags = [*value.flags, *[COLLAPSED] * value.collapsed]
    found = {"": (value.estimate, flags), UNLEAKED: (value.unleaked, []), "change_": (value.change, flags)}
    if value.estimate and value.published is not None:
        seeds = value.estimate.by_seed
        published = estimate(dict.fromkeys(seeds, Measurement(value.published)))
        found["published_"] = published and replace(published, margin=None), []
        if value.comparable:
            differences = {seed: Measurement(each.mean - value.published) for seed, each in seeds.items()}
            found["minus_published_"] = estimate(differences), flags
    for prefix, (number, reasons) in found.items():
        if number:
            yield value.metric._replace(name=prefix + value.metric.name), number, reasons


def _line(
    results: Results, cell: Cell, metric: Metric, own: Estimate | None, mean: Estimate | None, flags: list[str]
) -> Line:
    line = {**results.identify(cell), "evaluation": metric.evaluation, "metric": metric.name}
    line |= _with_interval(own, "value", "low", "high") | {"flag": ". ".join(flags)}
    if mean and mean.seeds > 1:
        line |= _with_interval(mean, "mean", "mean_low", "mean_high") | {"seed_margin": rounded(mean.margin, 6)}
    return line


def _with_interval(found: Estimate | None, *columns: str) -> Line:
    numbers = (found.mean, *(found.interval or (None, None))) if found else (None, None, None)
    return {column: rounded(number, 6) for column, number in zip(columns, numbers, strict=True)}
