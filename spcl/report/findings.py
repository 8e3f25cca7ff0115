"""What the numbers say, in a few sentences, and what a reader must know before trusting them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.config.evaluations import EVALUATIONS, shown_by
from spcl.config.methods import is_trained
from spcl.outputs.cells import TRAINING, data_result
from spcl.outputs.report_items import Row
from spcl.plan.report_items import HEADLINES
from spcl.plan.sample import WAY_OUT
from spcl.report.classifiers import is_probe, who_answers
from spcl.report.estimates import Estimate
from spcl.report.formats import as_text
from spcl.report.headlines import (
    BY_SHAPE,
    Headline,
    bias_beside,
    deciding,
    longest,
    measured,
    rankings,
    rivals_of,
)
from spcl.report.results import Results, StudyResults
from spcl.report.sweeps import Advice, advice
from spcl.report.table import Line, Table, Value, describe_sample, explain_numbers, group_by_flag, name_classifiers

MOST_NAMED = 4
LEAST_TO_CHOOSE_BLEND = 50  # independent images
UNLEAKED_COUNT = re.compile(r"; [\d,]+ of the [\d,]+ scored images have no known leak$")


@dataclass(frozen=True)
class Answer:
    tables: list[Table]
    findings: list[str]
    warnings: list[str]
    advice: list[Advice]

    @property
    def text(self) -> str:
        blocks = [
            *map(as_text, self.tables),
            "\n".join(self.findings),
            *("\n".join(each).strip() for each in self.advice),
        ]
        return "\n\n".join(filter(None, [*blocks, "\n".join(f"Warning: {each}" for each in self.warnings)]))


def answer(results: Results, tables: Mapping[str, Table]) -> Answer:
    """`tables` are the report's, by name."""
    rows = list(dict.fromkeys(cell[:3] for cell in results.cells))
    findings = [each for dataset in dict.fromkeys(row[0] for row in rows) for each in _findings(results, rows, dataset)]
    findings += _scope(results) if findings else []
    others = (shown_by(name)[0].name for name in EVALUATIONS if name not in HEADLINES)
    shown = [_main_table(results, rows), *(_brief(results, tables[name]) for name in others if name in tables)]
    warnings = list(dict.fromkeys(_warnings(results, tables.values())))
    return Answer(list(filter(None, shown)), findings, warnings, list(dict.fromkeys(advice(results))))


def _brief(results: Results, table: Table) -> Table:
    """For a terminal, where the findings and warnings follow."""
    rows = [[replace(each, change=None) if isinstance(each, Value) else each for each in row] for row in table.rows]
    notes = [*explain_numbers(results, table.values)]
    notes += ["In round brackets is the score without leaks."] * any(value.unleaked for value in table.values)
    notes += [note for note in table.notes if note.startswith("Answered by")]
    return replace(table, rows=rows, notes=[" ".join(notes)] if notes else [])


def _main_table(results: Results, rows: Sequence[Row]) -> Table | None:
    if not (scores := measured(results, rows)):
        return None
    methods = list(dict.fromkeys(row[1] for row in rows))
    lines: list[Line] = [
        [*results.heading(row), *(each.of(results, row) for each in scores)]
        for row in sorted(results.without_repeats(rows), key=lambda row: (row[0], methods.index(row[1]), row[2]))
    ]
    columns = [*results.row_columns, *(each.title for each in scores)]
    return _brief(results, name_classifiers(Table("Scores, in percent", columns, lines, [])))


def _findings(results: Results, every_row: Sequence[Row], dataset: str) -> Iterator[str]:
    rows = [row for row in every_row if row[0] == dataset]
    where = f"On {dataset}, " if len(results.datasets) > 1 else ""
    for place, headline in enumerate(deciding(results, rows)):
        if results.saved.get("finetuned"):
            sentences = list(_before_and_after(results, rows, headline))
        else:
            last = longest(results, rows, headline)
            tasks = rankings(results, last, headline)
            sentences = [
                _among(results, each[0], headline) * bool(tasks[1:]) + _best(results, each, headline) for each in tasks
            ]
            sentences += _against_the_floor(results, last, headline)
            sentences += _against_rivals(results, rows, headline) if place == 0 else []
        values = {results.name(row): headline.of(results, row) for row in rows}
        classifiers = [(value.answered_by, name, "") for name, value in values.items() if value.estimate]
        if sentences and any(is_probe(classifier) for classifier, _, _ in classifiers):
            sentences.append(who_answers(classifiers))
        if sentences:
            yield " ".join(map(_capital, [where + sentences[0], *sentences[1:]]))
    for row in rows if results.saved.get("finetuned") else ():
        if chosen := results.details(row, TRAINING):
            loss = chosen.get("expected_loss")
            cost = "" if loss is None else f", which gives up an estimated {loss:.1f} points of accuracy"
            yield f"The model has blend={chosen.get('blend', 1):g}{cost}."


def _among(results: Results, row: Row, headline: Headline) -> str:
    return f"Choosing among {results.choices(row, headline.evaluation, headline.metric)}, "


def _best(results: Results, ranking: Sequence[Row], headline: Headline) -> str:
    best, name = headline.of(results, ranking[0]), results.name(ranking[0])
    so_far = "" if all(results.is_complete(cell[:3], headline.evaluation) for cell in results.cells) else " so far"
    if not ranking[1:]:
        sentence = f"the {headline.phrase} of {name} is {_score(best)}{so_far}."
    else:
        lead = headline.between(results, ranking[0], ranking[1])
        sentence = f"{name} has the highest {headline.phrase}{so_far}, {_score(best)}."
        if lead.estimate:
            own, others = (results.scores(row, headline.evaluation, headline.metric) for row in ranking[:2])
            subject = "It" if own.keys() == others.keys() else "On the seeds that both have, it"
            side = "above" if lead.estimate.mean > 0 else "below"
            how_far = f"{_points(lead.estimate)} {side}" if round(lead.estimate.mean, 1) else "level with"
            sentence += f" {subject} is {how_far} {results.name(ranking[1])}, {_noise(lead)}."
    if headline.metric == BY_SHAPE:
        bias = bias_beside(headline).of(results, ranking[0])
        withheld = "withheld, as guessing could explain it"
        whose = f"The shape bias of {name}" if ranking[1:] else "Its shape bias"
        sentence += f" {whose} is {_score(bias, '') if bias.estimate else withheld}."
    return sentence


def _before_and_after(results: Results, rows: Sequence[Row], headline: Headline) -> Iterator[str]:
    bias = [bias_beside(headline)] if headline.metric == BY_SHAPE else []
    for each in (headline, *bias):
        before, after = (each.of(results, row) for row in rows)
        change = each.between(results, rows[1], rows[0])
        if change.estimate:
            unit = "" if each in bias else "%"
            verb = "raises" if change.estimate.mean > 0 else "lowers" if change.estimate.mean < 0 else "takes"
            ends = f"from {_percent(before, unit)} to {_percent(after, unit)}"
            yield f"Fine-tuning {verb} the {each.phrase} {ends}: {_points(change.estimate)}, {_noise(change)}."


def _against_the_floor(results: Results, rows: Sequence[Row], headline: Headline) -> Iterator[str]:
    """A sweep of the network or the view has several floors."""
    floors = {row: floor for row in rows if (floor := results.floor_of(row))}
    for name in dict.fromkeys(floor[1] for floor in floors.values()):
        yield from _against(results, {row: floor for row, floor in floors.items() if floor[1] == name}, headline)


def _against(results: Results, floors: Mapping[Row, Row], headline: Headline) -> Iterator[str]:
    signs = {row: _sign(headline.between(results, row, floor)) for row, floor in floors.items()}
    signs = {row: sign for row, sign in signs.items() if sign is not None}
    if not signs:
        return
    floor = floors[next(iter(signs))]
    named = f"{results.name(floor)}, which has {_percent(headline.of(results, floor))}"
    level, below = ([results.name(row) for row in signs if signs[row] == sign] for sign in (0, -1))
    judged = "method" if len(signs) == len(floors) else "method that can be judged"
    if not level and not below:
        yield f"Every {judged} clearly beats {named}."
    elif 1 not in signs.values():
        yield f"No {judged} clearly beats {named}."
    else:
        yield f"{_list([*level, *below])} {'do' if [*level, *below][1:] else 'does'} not clearly beat {named}."
    if below:
        yield f"{_list(below)} {'are' if below[1:] else 'is'} clearly below it."


def _against_rivals(results: Results, rows: Sequence[Row], headline: Headline) -> Iterator[str]:
    failed: dict[Row, list[str]] = {}
    for row in longest(results, rows, headline):
        for rival in rivals_of(rows, row):
            if _sign(headline.between(results, row, rival)) in (0, -1):
                failed.setdefault(rival, []).append(results.name(row))
    for rival, names in failed.items():
        yield f"{_list(names)} {'do' if names[1:] else 'does'} not clearly beat the baseline {results.name(rival)}."


def _sign(difference: Value) -> int | None:
    """Judged without any images that leaked. None if it cannot be judged."""
    found = difference.unleaked or difference.estimate
    return found.sign if found and not difference.collapsed else None


def _noise(difference: Value) -> str:
    found = difference.estimate
    assert found
    intervals = [f"{found.interval_text(True)[1:-1].replace(', ', ' to ')} over test images"] if found.interval else []
    intervals += [f"± {found.margin:.1f} over seeds"] if found.margin is not None else []
    if not intervals:
        return "with no interval to judge that by"
    if found.sign:
        verdict = "beyond noise"
    elif found.sign_over_images or found.sign_over_seeds:
        verdict = f"within the noise of {'seeds' if found.sign_over_images else 'test images'}"
    else:
        verdict = "within noise"
    sentence = f"which is {verdict} ({', '.join(intervals)})"
    if difference.unleaked:
        is_clear = "clear" if difference.unleaked.sign else "within noise"
        return f"{sentence}. Without leaked images it is {difference.unleaked.whole_text(True)}, which is {is_clear}"
    return sentence + (", though a leak may have inflated a score" if difference.flags else "")


def _percent(value: Value, unit: str = "%") -> str:
    assert value.estimate
    return f"{value.estimate.mean:.1f}{unit}{'‡' if value.flags else ''}"


def _score(value: Value, unit: str = "%") -> str:
    assert value.estimate
    return f"{_percent(value, unit)} {value.estimate.interval_text()}".strip()


def _points(found: Estimate) -> str:
    return f"{abs(found.mean):.1f} points"


def _warnings(results: Results, tables: Iterable[Table]) -> Iterator[str]:
    rows = list(dict.fromkeys(cell[:3] for cell in results.cells))
    paths = [cell.result(name) for cell, names in results.cells.items() for name in names]
    if missing := [path for path in paths if results.read(path) is None]:
        yield f"This study is unfinished: {len(missing):,} of its {len(paths):,} results are to come, marked –."
    names = {name for each in results.cells.values() for name in each}
    if collapsed := [_whole_name(results, row) for row in rows if any(results.collapsed(row, name) for name in names)]:
        yield (
            f"Training collapsed in {_list(collapsed)}, marked †: the embeddings were all alike. Such a score may look "
            "fair, but it is not the method's, and is not ranked."
        )
    values = (value for table in tables for value in table.values if value.estimate and len(value.sources) == 1)
    # Each evaluation counts its own unleaked images, which its table gives.
    causes = (replace(value, flags=tuple(UNLEAKED_COUNT.sub("", each) for each in value.flags)) for value in values)
    for reason, flagged in group_by_flag(causes).items():
        yield f"Scores marked ‡ may be inflated. {_list(flagged)}: {reason}."
    for row in rows:
        chosen = results.details(row, TRAINING)
        if (
            count := chosen.get("held_out_groups", chosen.get("held_out", LEAST_TO_CHOOSE_BLEND))
        ) < LEAST_TO_CHOOSE_BLEND:
            yield (
                f"The blend of {_whole_name(results, row)} was chosen on too few images ({count} independent, where "
                f"{LEAST_TO_CHOOSE_BLEND} are needed), so its loss of accuracy is a rough estimate. "
                "Add images, or check it with test=FOLDER."
            )
    if results.saved.get("finetuned") and not results.is_planned("ood"):
        yield (
            "Nothing independent has judged this model's shape. To do so, run the same command with --ood FOLDER and "
            "test=FOLDER. It will not train again."
        )
    for dataset in dict.fromkeys(row[0] for row in rows):
        own = [row for row in rows if row[0] == dataset]
        for each in (each for each in measured(results, own) if each.evaluation in ("ood", "test")):
            choices = {row: results.choices(row, *each[2:]) for row in own if results.scores(row, *each[2:])}
            if len(set(choices.values())) > 1:
                who = "; ".join(f"{results.name(row)} among {among}" for row, among in choices.items())
                yield f"Some scores of {each.evaluation} do not compare. The models chose: {who}."
    for name in results.datasets:
        yield from (f"{name}: {each}" for each in _faults_of_data(results, name))


def _whole_name(results: Results, row: Row) -> str:
    return results.name(row) + (f" on {row[0]}" if len(results.datasets) > 1 else "")


def _faults_of_data(results: Results, dataset: str) -> Iterator[str]:
    details = (results.read(data_result(dataset, "images")) or {}).get("details", {})
    if details.get("unscored"):
        yield f"no held-out image is of {_list(details['unscored'])}, so no score covers that."
    if details.get("skipped"):
        yield f"{len(details['skipped']):,} unreadable file(s) were left out, such as {details['skipped'][0]}."


def _scope(results: Results) -> Iterator[str]:
    """What the findings do not cover."""
    for name, dataset in results.datasets.items():
        if sample := describe_sample(dataset):
            yield f"{name} is {sample}. {WAY_OUT}"
    trained = [cell for cell in results.cells if is_trained(cell.method)]
    if isinstance(results, StudyResults) and len({cell.seed for cell in trained}) == 1:
        yield "With one seed, noise is that of the test images alone. seeds=0,1,2 measures that of training too."


def _list(names: Sequence[str]) -> str:
    shown = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} more"] if len(names) > MOST_NAMED else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _capital(sentence: str) -> str:
    """A model's own name keeps its case."""
    return sentence[0].upper() + sentence[1:] if sentence.startswith("the ") else sentence
