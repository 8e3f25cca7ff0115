"""The papers' tables, with the published values beside ours, and the S-PCL paper's open questions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from spcl.config.methods import baselines_of
from spcl.evaluations import linear, style
from spcl.evaluations.measures import BY_SHAPE, BY_TEXTURE, Measurement
from spcl.evaluations.ood import BENCHMARK, Ood
from spcl.files import read_csv
from spcl.outputs.report_items import ReportItem, RowKey, usual_name
from spcl.paths import RESOURCES
from spcl.plan.report_items import AUGMENTATION_ROWS
from spcl.report.benchmark import group_means
from spcl.report.folder import Folder, Row
from spcl.report.score import Score
from spcl.report.score_table import ScoreTable
from spcl.report.table import Line, Table, columns_of, declared_table, footnotes, pivot, with_notes

SPCL_TABLES = [f"S-PCL Table {number}" for number in (3, 4, 5, 1, 2, 6, 7)]  # in order of preference
PAPERS_NOISE_IMAGES = 543
CONTRASTED = {
    "Linear top-1": ("linear", "top1"),
    "Style top-1": ("style", "top1"),
    "By shape": ("cues", BY_SHAPE),
    "By texture": ("cues", BY_TEXTURE),
}
EFFECTS = {1: "better", -1: "worse", 0: "not clearly different", None: "undecided"}


@cache
def _published() -> dict[tuple[str, ...], float]:
    columns = ("table", "dataset", "method", "epochs", "evaluation", "metric")
    lines = read_csv(RESOURCES / "published.csv")
    return {tuple(line[column] for column in columns): float(line["value"]) for line in lines}


def _look_up(tables: Sequence[str], key: RowKey, score: Score) -> float | None:
    found = (_published().get((table, *map(str, key), score.evaluation, score.metric)) for table in tables)
    return next(filter(None, found), None)


def _beside_spcl_paper(folder: Folder, item: str, score: Score) -> Score:
    """Only under the paper's recipe, and not for its unnamed styles.

    The paper's tables disagree by up to 0.2, so each of ours prefers the table of the same number.
    """
    row, tables = score.row, [item.replace("tables/table", "S-PCL Table "), *SPCL_TABLES]
    if score.evaluation != "linear" or folder.datasets[row.dataset].get("departures", True):
        return score
    return replace(score, published=_look_up(tables, (row.dataset, usual_name(row.method), row.epochs), score))


def _beside_augmentation_paper(folder: Folder, score: Score) -> Score:
    method = score.row.method
    published = _look_up(["Shape augmentation"], ("imagenet100", method, AUGMENTATION_ROWS[method]), score)
    comparable = score.evaluation == "linear" and not _departures(folder, score.row)
    return replace(score, published=published, has_papers_recipe=comparable)


def _departures(folder: Folder, row: Row) -> list[str]:
    """The settings in which a row differs from the shape-augmentation paper's recipe."""
    settings = folder.datasets[row.dataset]["methods"].get(row.method, {"departures": []})["departures"]
    return settings if row.epochs == AUGMENTATION_ROWS[row.method] else [*settings, "epochs"]


def published_scores(scores: ScoreTable) -> Iterator[Score]:
    """The papers' values, and ours minus theirs."""
    folder, augmented = scores.folder, scores.folder.rows_of("tables/shape_augmentation")
    for score in scores:
        ours = _beside_augmentation_paper(folder, score) if score.row in augmented else score
        ours = ours if ours.published else _beside_spcl_paper(folder, "", score)
        if ours.published:
            theirs = dict.fromkeys(ours.measured, Measurement(ours.published))
            yield ours.derive(f"published_{ours.metric}", theirs, flags=(), is_fixed=True)
        if ours.published and ours.has_papers_recipe:
            above = {seed: Measurement(each.value - ours.published) for seed, each in ours.measured.items()}
            yield ours.derive(f"minus_published_{ours.metric}", above)


def shares_of_linear(scores: ScoreTable, row: Row) -> Iterator[Score]:
    """Style top-1 as a percentage of linear top-1."""

    def share(styled: Score, clean: Score) -> Score:
        whole = {seed: each for seed, each in clean.measured.items() if each.value}
        seeds = {seed: each.as_percentage_of(whole[seed]) for seed, each in styled.measured.items() if seed in whole}
        unleaked = styled.unleaked and clean.unleaked and share(styled.unleaked, clean.unleaked)
        return styled.derive(
            styled.metric.replace("top1", "share_of_linear_top1"), seeds, other_sources=clean.sources, unleaked=unleaked
        )

    yield share(scores.get(row, "style"), scores.get(row, "linear"))


def accuracy(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    return declared_table(scores, item, rows, partial(_beside_spcl_paper, scores.folder, item.name))


def original_and_styled(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    columns = columns_of("linear", linear.COLUMNS) | columns_of("style", style.COLUMNS)
    lines = pivot(scores, rows, columns, partial(_beside_spcl_paper, scores.folder, item.name))
    return with_notes(scores.folder, item, lines)


def by_budget(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    lines: dict[str, Line] = {}
    for row in rows:
        score = _beside_spcl_paper(scores.folder, item.name, scores.get(row, "linear"))
        lines.setdefault(usual_name(row.method), {"Method": row.title})[f"{row.epochs} epochs"] = score
    return with_notes(scores.folder, item, list(lines.values()))


def shape_augmentation(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    folder, columns = scores.folder, {"Top-1": ("linear", "top1"), "OOD-noise": (BENCHMARK, "class_top1")}
    for title, column in group_means(scores, rows).items():
        columns[title.replace("OOD-noise", "OOD-noise, unseen")] = column
    departures = {name for row in rows for name in _departures(folder, row)}
    sizes = {details["class_images"] for row in rows if (details := row.details(BENCHMARK))}
    ours = f" where we have {' or '.join(f'{count:,}' for count in sorted(sizes))}" if sizes else ""
    notes = [
        "The paper's values are for ResNet-50 on ImageNet-100, with U²-Net's masks. OOD-noise is its reading: top-1 "
        f"over the trained classes, on the benchmark's images of them. It has {PAPERS_NOISE_IMAGES} such images"
        f"{ours}, so its class list may differ, and no OOD column shows a difference. The "
        "other OOD columns follow the benchmark's rule, on images whose sources were not trained on.",
        f"Nor do rows that depart from its recipe: {', '.join(sorted(departures))}." if departures else "",
    ]
    lines = pivot(scores, rows, columns, partial(_beside_augmentation_paper, folder))
    return with_notes(folder, item, lines, *notes, *footnotes(rows, Ood()))


def _variants(folder: Folder) -> list[tuple[Row, Row]]:
    """Each variant, with each of its baselines."""
    rows = folder.rows_of("tables/variants")
    return [(row, other) for row in rows if baselines_of(row.method) for other in row.rivals if other in rows]


def variant_scores(scores: ScoreTable) -> list[Score]:
    return scores.subtract(_variants(scores.folder), CONTRASTED.values())


def variants(scores: ScoreTable, item: ReportItem, rows: Sequence[Row]) -> Table:
    lines: list[Line] = []
    for row, other in _variants(scores.folder):
        found = scores.against(row, other, CONTRASTED)
        gain = found["Linear top-1"].without_leaks
        effect = EFFECTS[gain.estimate.sign if gain.estimate and gain.complete else None]
        effect = "the same run" if row.is_same_run(other, "linear") else effect
        against = other.title if other.epochs == row.epochs else f"{other.title} at {other.epochs}"
        lines.append({**row.heading, "Against": against, **found, "Linear is": effect})
    note = "Differences are in points, paired by seed and by image. Better or worse means that each interval says so."
    return with_notes(scores.folder, item, lines, note)
