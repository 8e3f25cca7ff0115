"""Tables for a reader: scores laid out by row and metric, with their footnotes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spcl.config.backends import SILHOUETTE_BACKENDS
from spcl.config.keys import to_settings
from spcl.datasets.base import Source as DataSource
from spcl.datasets.base import find_dataset
from spcl.evaluations.base import Evaluation
from spcl.evaluations.measures import BY_SHAPE, CHANCE, UNLEAKED, group
from spcl.evaluations.shown import MINUS, in_words, is_probe
from spcl.jobs.sample import SAMPLING_KEYS, Sample
from spcl.outputs.report_items import ReportItem
from spcl.outputs.results import Result, settings_of
from spcl.report.folder import Folder, Row
from spcl.report.score import GAP, Flag, Score
from spcl.report.score_table import ScoreTable

TOP = 5
MOST_COLUMNS_NAMED = 3
RANKED = "Rows with the same chance level are ranked by the share of cue conflicts that they answer by shape."
PEOPLE = "People's figures are from the test's authors, on all of its images and categories."
Columns = dict[str, tuple[str, str]]  # by title, an evaluation and its metric
Adjust = Callable[[Score], Score]
Line = dict[str, str | int | Score]  # by column


@dataclass(frozen=True)
class Table:
    title: str
    lines: Sequence[Line]
    notes: Sequence[str] = ()

    @property
    def heading(self) -> str:
        """The title, which says if a probe answers."""
        classifiers = {score.answered_by for score in self.scores if score.estimate and not score.is_fixed}
        if not any(map(is_probe, classifiers)):
            return self.title
        if len(classifiers) == 1:
            return f"{self.title}, by {in_words(*classifiers)}"
        return f"{self.title} (a probe gives some of them)"

    @property
    def columns(self) -> list[str]:
        return list(self.lines[0]) if self.lines else []

    @property
    def labels(self) -> list[str]:
        """The columns that name a line: those before its first score, or else the first."""
        places = (place for place, name in enumerate(self.columns) if isinstance(self.lines[0][name], Score))
        return self.columns[: next(places, 1)]

    @property
    def scores(self) -> list[Score]:
        return [entry for line in self.lines for entry in line.values() if isinstance(entry, Score)]

    def column(self, name: str) -> list[str | int | Score]:
        return [line[name] for line in self.lines]

    def is_numeric(self, name: str) -> bool:
        return any(not isinstance(value, str) for value in self.column(name))

    def without(self, columns: Sequence[str]) -> "Table":
        return replace(self, lines=[{name: line[name] for name in line if name not in columns} for line in self.lines])

    def without_blank_columns(self) -> "Table":
        """A table with nothing to show keeps its columns, to say what it lacks."""
        blank = [name for name in self.columns if all(isinstance(x, Score) and x.is_blank for x in self.column(name))]
        return self if all(score.is_blank for score in self.scores) else self.without(blank)

    def without_constant_labels(self) -> "Table":
        """For a reader: the notes name the data set, and one budget needs no column."""
        labels = (name for name in ("Data set", "Epochs") if name in self.columns)
        return self.without([name for name in labels if len(set(self.column(name)) - {""}) == 1])


def columns_of(evaluation: str, metrics: Mapping[str, str]) -> Columns:
    return {title: (evaluation, metric) for title, metric in metrics.items()}


def pivot(
    scores: ScoreTable, rows: Iterable[Row], columns: Columns, adjust: Adjust = lambda score: score
) -> list[Line]:
    """A line for each row, with its heading and its scores."""

    def entry(row: Row, evaluation: str, metric: str) -> Score:
        dataset = scores.folder.datasets.get(row.dataset)
        if metric == f"top{TOP}" and dataset and len(dataset["source"]["classes"]) <= TOP:
            return Score(row, evaluation, metric)  # every answer is among the first five
        return adjust(scores.get(row, evaluation, metric))

    return [{**row.heading, **{title: entry(row, *column) for title, column in columns.items()}} for row in rows]


def declared_table(
    scores: ScoreTable, item: ReportItem, rows: Sequence[Row], adjust: Adjust = lambda score: score
) -> Table:
    """The columns that evaluations declare for it, or else all their metrics."""
    columns: Columns = {}
    notes: list[str] = []
    for evaluation, shown in ((each, shown) for each in scores.folder.evaluations for shown in each.items):
        name = evaluation.name
        if shown.name != item.name or not any(name in row.planned for row in rows):
            continue
        for result in [result for row in rows for result in row.finished(name)] or [{"details": {}, "metrics": {}}]:
            own = shown.columns(result["details"]) if callable(shown.columns) else shown.columns
            own = own or {metric: metric for metric in result["metrics"] if not metric.startswith(UNLEAKED)}
            columns |= columns_of(name, own)
        if (name, BY_SHAPE) in columns.values():
            rows, notes = ranked_by_shape(scores, rows, name), [RANKED]
        if shown == evaluation.items[0]:
            notes += footnotes(rows, evaluation)
    return with_notes(scores.folder, item, pivot(scores, rows, columns, adjust), *notes)


def ranked_by_shape(scores: ScoreTable, rows: Iterable[Row], evaluation: str) -> list[Row]:
    """By the share of conflicts answered by shape, within each data set and chance level."""

    def rank(row: Row) -> tuple[str, float, float]:
        chance, share = (scores.get(row, evaluation, metric).estimate for metric in (CHANCE, BY_SHAPE))
        return row.dataset, chance.mean if chance else 100, -share.mean if share else 1

    return sorted(rows, key=rank)


def footnotes(rows: Iterable[Row], evaluation: Evaluation) -> list[str]:
    """An evaluation's own. One that does not hold for every row names those that it holds for."""
    finished = {row: result for row in rows for result in row.finished(evaluation.name)[:1]}
    notes = group((note, row) for row, result in finished.items() for note in evaluation.footnotes(result))
    return [
        note if len(own) == len(finished) else f"{', '.join(dict.fromkeys(row.long_title for row in own))}: {note}"
        for note, own in notes.items()
    ]


def names_by(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """For each first member, the distinct names that go with it."""
    return group(dict.fromkeys(pairs))


def in_a_list(names: Sequence[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def with_notes(folder: Folder, item: ReportItem, lines: Sequence[Line], *notes: str) -> Table:
    table = Table(item.title, lines).without_blank_columns()
    legend = " ".join([*explain_numbers(folder, table.scores), *_explain_marks(table.scores)])
    sources = {source for score in table.scores for source in score.sources}
    setups = [
        _describe_dataset(
            folder, name, [each for row, of in sources if row.dataset == name for each in row.finished(of)]
        )
        for name in dict.fromkeys(key[0] for key in item.rows if key[0] in folder.datasets)
    ]
    if people := _of_people(folder, table):
        blank: Line = {name: "People" if name in ("Model", "Method") else "" for name in table.columns}
        table, notes = replace(table, lines=[*table.lines, blank | people]), (*notes, PEOPLE)
    return replace(table, notes=list(filter(None, [who_answers(table), *notes, legend, *setups])))


def _of_people(folder: Folder, table: Table) -> Line:
    """For each column of one metric, what people are known to get."""
    known = {(each.name, metric): value for each in folder.evaluations for metric, value in each.people.items()}
    columns = {
        name: {(x.evaluation, x.metric) for x in table.column(name) if isinstance(x, Score)} for name in table.columns
    }
    return {name: known[column] for name, own in columns.items() for column in own if len(own) == 1 and column in known}


def who_answers(table: Table) -> str:
    """A sentence for each group of columns that have the same classifiers for the same rows."""
    if mixed := sorted({in_words(x.answered_by) for x in table.scores if x.estimate and MINUS in x.answered_by}):
        return f"Some differences compare two kinds of classifier: {'; '.join(mixed)}."
    answers = {}
    for title in table.columns:
        shown = (x for x in table.column(title) if isinstance(x, Score) and x.estimate and not x.is_fixed)
        models = names_by((in_words(score.answered_by), score.row.title) for score in shown)
        each = (f"{classifier} for {in_a_list(names)}" for classifier, names in models.items())
        answers[title] = ", and by ".join(each if len(models) > 1 else models)
    titles = names_by((answer, title) for title, answer in answers.items() if answer)
    if len(titles) == 1:
        return f"Answered by {next(iter(titles))}."
    longest = max(titles, key=lambda answer: len(titles[answer]), default="")
    if len(titles.get(longest, ())) > MOST_COLUMNS_NAMED:
        del titles[longest]
        titles[longest] = ["The others"]
    return " ".join(f"{'; '.join(own)}: answered by {answer}." for answer, own in titles.items())


def explain_numbers(folder: Folder, scores: Sequence[Score]) -> Iterator[str]:
    counts = sorted({len(score.measured) for score in scores if score.estimate}) if folder.seeds else []
    if counts == [1]:
        yield "One seed."
    elif counts:
        yield f"Mean ± half of the 95% Student interval over {' or '.join(map(str, counts))} seeds."
    if any(score.estimate and score.estimate.interval for score in scores):
        yield "In square brackets is the 95% interval over test images."


def _explain_marks(scores: Sequence[Score]) -> Iterator[str]:
    shown = [score for score in scores if score.estimate]
    if any(score.estimate is None and not score.withheld for score in scores):
        yield f"{GAP} has not been measured."
    if not all(score.complete for score in shown):
        yield "* lacks some of its seeds so far."
    if any(score.change for score in shown):
        yield "A change is from the initial model, on the same images."
    if any(score.collapsed for score in shown):
        yield "† includes a run that collapsed."
    if reasons := _explain(flag for score in shown for flag in score.flags if flag.kind == "inflated"):
        brackets = "; in round brackets is the score on the images with no known leak"
        yield f"‡ may be inflated{brackets if any(score.unleaked for score in shown) else ''}. {reasons}"
    withheld = ([flag for flag in score.flags if flag.kind == "withheld"] for score in scores if score.withheld)
    if reasons := _explain(flags[0] for flags in withheld if flags):
        yield f"A shape bias is withheld where guessing could explain it. {reasons}"


def _explain(flags: Iterable[Flag]) -> str:
    models = names_by((flag.text, flag.model) for flag in flags)
    return " ".join(f"{', '.join(names)}: {text}." for text, names in models.items())


def _describe_dataset(folder: Folder, name: str, shown: Sequence[Result]) -> str:
    """The setup behind the `shown` results. Every table has it, as parts are our guesses where papers are silent."""
    dataset = folder.datasets[name]
    recipe, source = dataset["recipe"], dataset["source"]
    parts = [find_dataset(source["kind"]).describe_split(source, recipe) if source["labelled"] else "no labels"]
    if recipe["tuning"]:
        parts.append("scored on held-out training images")
    parts += [describe_sample(dataset), folder.networks[name]]
    if silhouettes := describe_silhouettes(dataset, shown):
        parts.append(f"silhouettes {silhouettes}")
    if settings_of(shown, "make_counterfactuals"):
        parts.append(f"counterfactuals {describe_counterfactuals(dataset)}")
    if settings_of(shown, "stylise_images"):
        paintings = ", ".join(painting[0] for painting in folder.saved["paintings"])
        parts.append(f"{recipe['style_transfer']} styles ({paintings}), which are not those of the S-PCL paper")
    return f"{name}: {'; '.join(filter(None, parts))}."


def describe_sample(dataset: dict) -> str:
    """How much of a data set its scores rest on, if not all."""
    recipe = to_settings({key: dataset["recipe"][key] for key in SAMPLING_KEYS if key in dataset["recipe"]})
    return Sample.of(DataSource(**dataset["source"]), recipe).description


def describe_silhouettes(dataset: dict, results: Sequence[Result]) -> str:
    """Where the silhouettes behind `results` came from, if they used any."""
    if backends := sorted({each["backend"] for each in settings_of(results, "extract_silhouettes")}):
        return " or ".join(SILHOUETTE_BACKENDS[name].description for name in backends)
    if not settings_of(results, "pack_masks"):
        return ""
    return "from the user's masks" if dataset["source"]["masks"] else "as drawn"


def describe_counterfactuals(dataset: dict) -> str:
    if dataset["recipe"].get("counterfactuals"):
        return "from the user's folder in CGN's format"
    return "by spcl's compositor, where the paper used CGN's generator"
