"""What the numbers say, in a few sentences, and what a reader must know before trusting them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.config.methods import is_trained
from spcl.datasets.categories import readable
from spcl.evaluations.measures import BY_TEXTURE, CHANCE
from spcl.evaluations.shown import Headline, is_probe
from spcl.jobs.sample import WAY_OUT
from spcl.outputs.cells import TRAINING, data_result
from spcl.report.errors import confusions
from spcl.report.folder import Folder, Row, by_dataset, results_of, without_repeats
from spcl.report.formats import as_text
from spcl.report.headlines import headline_columns, headlines_of, longest_budgets, main_headlines, rankings
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.sweeps import Advice, advice
from spcl.report.table import Table, describe_sample, explain_numbers, in_a_list, names_by, pivot, who_answers

MOST_NAMED = 4
# By the worst and the best sign of a study's trials.
VERDICTS = {(1, 1): "yes", (0, 0): "not clear", (-1, 0): "no", (-1, -1): "no"}
LEAST_TO_CHOOSE_BLEND = 50  # independent images
LEAST_TO_FAVOUR = 20  # answers, from which to say that one class takes most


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


def answer(scores: ScoreTable, tables: Mapping[str, Table]) -> Answer:
    """`tables` are the report's, by name. An evaluation without a headline shows its first."""
    folder, rows = scores.folder, scores.folder.planned_rows
    findings = [each for own in by_dataset(rows).values() for each in _findings(scores, own)]
    findings += _scope(folder) if findings else []
    shown = [tables.get(each.items[0].name) for each in scores.folder.evaluations if not each.headlines]
    if columns := headline_columns(scores, rows):
        methods = list(dict.fromkeys(row.method for row in rows))
        rows = sorted(without_repeats(rows), key=lambda row: (row.dataset, methods.index(row.method), row.epochs))
        shown.insert(0, Table("Scores, in percent", pivot(scores, rows, columns)))
    warnings = list(dict.fromkeys([*_warnings(scores), *folder.warnings]))
    return Answer([_brief(folder, each) for each in shown if each and each.lines], findings, warnings, advice(scores))


def _brief(folder: Folder, table: Table) -> Table:
    """For a terminal, where the findings and warnings follow."""
    notes = [*explain_numbers(folder, table.scores)]
    if any(score.unleaked for score in table.scores):
        notes.append("In round brackets is the score without leaks.")
    lines = [
        {key: replace(x, change=None) if isinstance(x, Score) else x for key, x in line.items()} for line in table.lines
    ]
    return Table(table.title, lines, list(filter(None, [" ".join(notes), who_answers(table)])))


def _findings(scores: ScoreTable, rows: Sequence[Row]) -> Iterator[str]:
    where = f"On {rows[0].dataset}, " if len(scores.folder.datasets) > 1 else ""
    # Of a model that was fine-tuned, a reader asks what changed. A study of several methods ranks them.
    tuned = next((row for row in rows if row.initial and {row, row.initial, *row.rivals} == set(rows)), None)
    tuned = tuned if len(rows) == 2 or not scores.folder.seeds else None
    pairs = [(tuned, other) for other in rows if other is not tuned] if tuned else []
    if verdict := list(_answer_the_title(scores, rows)):
        yield _capital(where + " ".join(verdict[:1] if tuned else verdict))
    for place, headline in enumerate(main_headlines(scores, rows)):
        last = [scores.get(row, *headline.column) for row in longest_budgets(scores, rows, headline)]
        sentences = [each for pair in pairs for each in _before_and_after(scores, *pair, headline)]
        if not sentences:
            ranked = rankings(scores, [score.row for score in last], headline)
            for ranking in ranked:
                among = f"Choosing among {ranking[0].choices}, " if len(ranked) > 1 else ""
                sentences.append(among + _best(scores, ranking, headline))
            sentences += _against_the_floors(scores, last)
            sentences += _against_rivals(scores, last) if place == 0 else []
        if any(score.estimate and is_probe(score.answered_by) for score in last):
            sentences.append(who_answers(Table("", [{"": score} for score in last])))
        if sentences:
            yield " ".join(map(_capital, [where + sentences[0], *sentences[1:]]))
    yield from filter(None, (" ".join(_not_improved(scores, *pair)) for pair in pairs))
    yield from filter(None, (_favourite_classes(scores, row) for row in rows))
    if tuned and "blend" in (chosen := tuned.details(TRAINING)) and len(tuned.finished(TRAINING)) == 1:
        loss = chosen.get("expected_loss")
        cost = "" if loss is None else f", which gives up an estimated {loss:z.1f} points of accuracy"
        yield _capital(f"{where}the model has blend={chosen['blend']:g}{cost}.")


def _answer_the_title(scores: ScoreTable, rows: Sequence[Row]) -> Iterator[str]:
    """Yes or no, and then each trial: by the first headline, which in a fine-tuning must be one of shape."""
    folder, headline = scores.folder, next(iter(main_headlines(scores, rows)), None)
    if not headline or folder.trials is None:
        return
    if not any(row in rows for row, _ in folder.trials):
        yield "the study has no baseline. To see whether a method helps, add its plain form, such as moco for spcl."
        return
    if folder.shape_first and not headline.bias:
        yield "the study has no test of shape beside the dial: add cues to evaluations=, or give ood=FOLDER."
        return
    last = longest_budgets(scores, rows, headline)
    gains = {pair: scores.subtract([pair], [headline.column])[0] for pair in folder.trials if pair[0] in last}
    signs = {pair: sign for pair, gain in gains.items() if (sign := _sign(gain)) is not None}
    if signs:
        verdict = VERDICTS.get((min(signs.values()), max(signs.values())), "yes for some methods")
        so_far = "" if all(gain.complete for gain in gains.values()) else " so far"
        yield f"the answer{so_far} is {verdict}, by the {headline.phrase}."
    for row, baseline in signs:
        gain = gains[row, baseline]
        yield f"{row.name} is {_how_far(gain)} its baseline, {baseline.name}, {_noise(gain)}."


def _how_far(difference: Score) -> str:
    assert difference.estimate
    points = difference.estimate.mean
    return f"{abs(points):.1f} points {'above' if points > 0 else 'below'}" if round(points, 1) else "level with"


def _best(scores: ScoreTable, ranking: Sequence[Score], headline: Headline) -> str:
    best, name = ranking[0], ranking[0].row.name
    so_far = "" if all(row.is_complete(best.evaluation) for row in scores.folder.planned_rows) else " so far"
    if not ranking[1:]:
        sentence = f"for {name}, the {headline.phrase} is {_with_interval(best)}{so_far}."
    else:
        sentence = f"{name} has the highest {headline.phrase}{so_far}, {_with_interval(best)}."
        if (lead := best.minus(ranking[1])).estimate:
            subject = "It" if best.seeds.keys() == ranking[1].seeds.keys() else "On the seeds that both have, it"
            sentence += f" {subject} is {_how_far(lead)} {ranking[1].row.name}, {_noise(lead)}."
    if headline.bias:
        texture, chance = (scores.get(best.row, best.evaluation, metric) for metric in (BY_TEXTURE, CHANCE))
        if not ranking[1:] and texture.estimate and chance.estimate:
            sentence += f" It answers {_percent(texture)} by texture, and chance is {chance.estimate.mean:.1f}%."
        bias = scores.get(best.row, *headline.bias.column)
        whose = f"The shape bias of {name}" if ranking[1:] else "Its shape bias"
        what = _with_interval(bias, "") if bias.estimate else "withheld, as guessing could explain it"
        sentence += f" {whose} is {what}."
    return sentence


def _before_and_after(scores: ScoreTable, tuned: Row, other: Row, headline: Headline) -> Iterator[str]:
    """Nothing, unless both scores are finished means over the same seeds."""
    for each in filter(None, (headline, headline.bias)):
        before, after = scores.get(other, *each.column), scores.get(tuned, *each.column)
        change = after.minus(before)
        if change.estimate and before.seeds.keys() == after.seeds.keys() and change.complete and not change.collapsed:
            points, unit = change.estimate.mean, "%" if each is headline else ""
            old, new = _percent(before, unit), _percent(after, unit)
            if other is not tuned.initial or before.answered_by != after.answered_by:
                gain = f"{abs(points):.1f} points {'more' if points >= 0 else 'less'}"
                both = f"{other.name} has a {each.phrase} of {old}, and {tuned.name} has {new}"
                yield f"{both}: {gain}, {_noise(change)}."
            else:
                verb = "raises" if points > 0 else "lowers" if points else "leaves"
                ends = f"from {old} to {new}" if points else f"at {new}"
                yield f"Fine-tuning {verb} the {each.phrase} {ends}: {abs(points):.1f} points, {_noise(change)}."


def _not_improved(scores: ScoreTable, tuned: Row, other: Row) -> Iterator[str]:
    """Of every headline, and not only of the main ones."""
    named: dict[int | None, list[str]] = {-1: [], 0: []}
    for headline in headlines_of(scores, [tuned]):
        change = scores.get(tuned, *headline.column).minus(scores.get(other, *headline.column))
        if (found := change.without_leaks.estimate) and _sign(change) in named:
            unleaked = "" if found == change.estimate else " without leaks"
            named[_sign(change)].append(f"the {headline.phrase} ({found.text(signed=True)}{unleaked})")
    for sign, verdict in ((-1, "clearly worse"), (0, "not clearly better")):
        if names := named[sign]:
            yield f"Against {other.name}, {tuned.name} is {verdict} in {in_a_list(names, 'and' if sign else 'or')}."


def _favourite_classes(scores: ScoreTable, row: Row) -> str:
    """A class that takes most of the answers, and over a third of those that belong to the other classes."""
    found = []
    for name in row.answers if row in scores.folder.rows_of("tables/classes") else ():
        pairs = list(confusions(row, name).elements())
        favourite, count = Counter(answer for _, answer in pairs).most_common(1)[0]
        share, due = count / len(pairs), sum(label == favourite for label, _ in pairs) / len(pairs)
        if len(pairs) >= LEAST_TO_FAVOUR and share > 1 / 2 and share - due > (1 - due) / 3:
            found.append(f"“{readable(favourite)}” for {share:.0%} of the {name} images, where {due:.0%} are that")
    where = f" on {row.dataset}" if len(scores.folder.datasets) > 1 else ""
    return f"One class takes most of the answers of {row.name}{where}: {'; '.join(found)}." if found else ""


def _against_the_floors(scores: ScoreTable, last: Sequence[Score]) -> Iterator[str]:
    """A sweep of the network or the view has several floors."""
    floors = {
        score.row: scores.get(score.row.floor, score.evaluation, score.metric) for score in last if score.row.floor
    }
    for method in dict.fromkeys(floor.row.method for floor in floors.values()):
        own = [score for score in last if score.row.floor and score.row.floor.method == method]
        signs = {score.row: sign for score in own if (sign := _sign(score.minus(floors[score.row]))) is not None}
        if not signs:
            continue
        floor = floors[next(iter(signs))]
        named = f"{floor.row.name}, which has {_percent(floor)}"
        level, below = ([row.name for row in signs if signs[row] == sign] for sign in (0, -1))
        judged = "method" if len(signs) == len(own) else "method that can be judged"
        if not level and not below:
            yield f"Every {judged} clearly beats {named}."
        elif 1 not in signs.values():
            yield f"No {judged} clearly beats {named}."
        else:
            yield f"{_subject([*level, *below], 'does', 'do')} not clearly beat {named}."
        if below:
            yield f"{_subject(below, 'is', 'are')} clearly below it."


def _against_rivals(scores: ScoreTable, last: Sequence[Score]) -> Iterator[str]:
    failed = (
        (rival.name, score.row.name)
        for score in last
        for rival in score.row.rivals
        if (score.row, rival) not in (scores.folder.trials or ())
        and _sign(score.minus(scores.get(rival, score.evaluation, score.metric))) in (0, -1)
    )
    for rival, names in names_by(failed).items():
        yield f"{_subject(names, 'does', 'do')} not clearly beat the baseline {rival}."


def _sign(difference: Score) -> int | None:
    """Judged without any images that leaked. None if it cannot be judged."""
    found = difference.without_leaks.estimate
    return found.sign if found and not difference.collapsed else None


def _noise(difference: Score) -> str:
    found = difference.estimate
    assert found
    intervals = [f"{found.interval_text(True, between=' to ')[1:-1]} over test images"] if found.interval else []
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
    if unleaked := difference.unleaked and difference.unleaked.estimate:
        is_clear = "clear" if unleaked.sign else "within noise"
        return f"{sentence}. Without leaked images it is {unleaked.whole_text(True)}, which is {is_clear}"
    return sentence + (", though a score may be inflated" if difference.inflated else "")


def _percent(score: Score, unit: str = "%") -> str:
    assert score.estimate
    return f"{score.estimate.mean:.1f}{unit}{'‡' if score.inflated else ''}"


def _with_interval(score: Score, unit: str = "%") -> str:
    assert score.estimate
    return f"{_percent(score, unit)} {score.estimate.interval_text()}".strip()


def _warnings(scores: ScoreTable) -> Iterator[str]:
    folder, rows = scores.folder, scores.folder.planned_rows
    names = {row: row.name + (f" on {row.dataset}" if len(folder.datasets) > 1 else "") for row in rows}
    if missing := len(folder.missing):
        planned = missing + len(results_of(rows))
        yield f"This study is unfinished: {missing:,} of its {planned:,} results are to come, marked –."
    if collapsed := [names[row] for row in rows if any(each["details"]["collapsed"] for each in results_of([row]))]:
        yield (
            f"Training collapsed in {_list(collapsed)}, marked †: the embeddings were all alike. Such a score may look "
            "fair, but it is not the method's, and is not ranked."
        )
    flags = (flag for score in scores for flag in score.flags if flag.seed in score.seeds)
    for reason, models in names_by((flag.reason, flag.model) for flag in flags if flag.kind == "inflated").items():
        yield f"Scores marked ‡ may be inflated. {_list(models)}: {reason}."
    for row in rows:
        chosen = row.details(TRAINING)
        if (
            "held_out" in chosen
            and (count := chosen.get("held_out_groups", chosen["held_out"])) < LEAST_TO_CHOOSE_BLEND
        ):
            yield (
                f"The blend of {names[row]} was chosen on too few images ({count} independent, where "
                f"{LEAST_TO_CHOOSE_BLEND} are needed), so its loss of accuracy is a rough estimate. "
                "Add images, or check it with test=FOLDER."
            )
    for own in by_dataset(rows).values():
        for headline in headlines_of(scores, own):
            found = [score for row in own if (score := scores.get(row, *headline.column)).estimate]
            if len({score.choices for score in found}) > 1:
                who = "; ".join(f"{score.row.name} among {score.choices}" for score in found)
                yield f"Some scores of {headline.evaluation} do not compare. The models chose: {who}."
    for name in folder.datasets:
        details = (folder.read(data_result(name, "images")) or {}).get("details", {})
        if unscored := details.get("unscored"):
            yield f"{name}: no held-out image is of {_list(unscored)}, so no score covers that."
        if skipped := details.get("skipped"):
            yield f"{name}: {len(skipped):,} unreadable file(s) were left out, such as {skipped[0]}."


def _scope(folder: Folder) -> Iterator[str]:
    """What the findings do not cover."""
    for name, dataset in folder.datasets.items():
        if sample := describe_sample(dataset):
            yield f"{name} is {sample}. {WAY_OUT}"
    if len(folder.seeds) == 1 and any(is_trained(row.method) for row in folder.planned_rows):
        yield "With one seed, the intervals leave out the variation between trainings. seeds=0,1,2 includes it."


def _subject(names: Sequence[str], singular: str, plural: str) -> str:
    return f"{_list(names)} {plural if names[1:] else singular}"


def _list(names: Sequence[str], most: int = MOST_NAMED) -> str:
    return in_a_list([*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names)


def _capital(sentence: str) -> str:
    """A model's own name keeps its case."""
    return sentence[0].upper() + sentence[1:] if sentence.startswith(("the ", "for ", "plain ")) else sentence
