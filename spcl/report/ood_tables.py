"""The tables of the model-vs-human benchmark, and of the shape-augmentation paper."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from spcl.datasets.ood import GROUPS, SETS, SIDE
from spcl.outputs.report_items import ReportItem, Row
from spcl.plan.report_items import AUGMENTATION_ROWS
from spcl.report.accuracy_tables import published_values
from spcl.report.results import Results
from spcl.report.table import (
    GAP,
    RANKED,
    Line,
    Score,
    Table,
    by_row,
    conflict_scores,
    ranked_by_shape,
    value_of,
    with_column,
    with_notes,
)

PAPER = "Shape augmentation"
PAPERS_NOISE_IMAGES = 543
BY_CLASS = ("ood", "class_top1")
CLEAN = {
    "Clean top-1": ("ood", "clean_top1"),
    "Undistorted top-1": ("ood", "top1_colour_cr"),
    "Clean top-1, by a probe": ("linear", "top1"),
}


def ood(results: Results, item: ReportItem) -> Table:
    item, clean = ranked_by_shape(results, item, "ood"), clean_scores(results, item)
    notes = [
        RANKED,
        "Clean accuracy needs the set colour, or images= with the evaluation linear." * (not clean),
        *_notes(results, item),
    ]
    scores = conflict_scores("ood") | (clean or {"Clean top-1": ("linear", "top1")})
    scores |= {"All sets": ("ood", "top1"), **_group_means(results, item)}
    scores |= _measured(results, item, {"Error consistency": "error_consistency"})
    title = _partial(results, item, "Error consistency", "error_consistency", SETS)
    scores |= _measured(results, item, {title: "error_consistency_partial"})
    table = by_row(results, item, scores | _measured(results, item, {"Class top-1": "class_top1"}), *notes)
    details = [results.details(row, "ood") for row in item.rows]
    table = with_column(table, "Images", [sum(each.get("scored", {}).values()) for each in details])
    table = with_column(table, "Conflicts", [each.get("conflicts", 0) for each in details])
    chances = [f"{each['chance']:.1f} ({len(each['categories'])} categories)" if each else GAP for each in details]
    return with_column(table, "Chance", chances)


def clean_scores(results: Results, item: ReportItem) -> dict[str, Score]:
    """For each row, the first of the accuracies on ordinary images that it has."""
    firsts = {next((title for title in CLEAN if results.scores(row, *CLEAN[title])), None) for row in item.rows}
    return {title: score for title, score in CLEAN.items() if title in firsts}


def ood_sets(results: Results, item: ReportItem) -> Table:
    present = {name for row in item.rows for name in results.details(row, "ood").get("present", ())}
    return by_row(results, item, {name: ("ood", f"top1_{name}") for name in SETS if name in present})


def ood_conditions(results: Results, item: ReportItem) -> Table:
    rows: list[Line] = []
    for row in item.rows:
        details = results.details(row, "ood")
        for name, count in details.get("scored", {}).items():
            values = [value_of(results, row, "ood", f"{metric}_{name}") for metric in ("top1", "error_consistency")]
            rows.append([*results.heading(row), name, "all that count", count, *values])
            for _, condition, count in (each for each in details["conditions"] if each[0] == name):
                shown = condition + " (not counted)" * (condition not in SETS[name].conditions)
                value = value_of(results, row, "ood", f"top1_{name}_{condition}")
                rows.append([*results.heading(row), name, shown, count, value, replace(value, estimate=None)])
    columns = [*results.row_columns, "Set", "Condition", "Images", "Top-1", "Error consistency"]
    return with_notes(results, item, columns, rows)


def shape_augmentation(results: Results, item: ReportItem) -> Table:
    scores = {"Top-1": ("linear", "top1"), "OOD-noise": BY_CLASS}
    scores |= {
        title.replace("OOD-noise", "OOD-noise, unseen"): each for title, each in _group_means(results, item).items()
    }
    rows: list[Line] = []
    departures: set[str] = set()
    for row in item.rows:
        own = results.datasets[row[0]]["methods"].get(row[1], {"departures": []})["departures"]
        own = own + ["epochs"] * (row[2] != AUGMENTATION_ROWS[row[1]])
        departures.update(own)
        values = [
            replace(
                value_of(results, row, *score),
                published=published_values(("imagenet100", row[1], AUGMENTATION_ROWS[row[1]]), *score).get(PAPER),
                comparable=score[0] == "linear" and not own,
            )
            for score in scores.values()
        ]
        rows.append([*results.heading(row), *values])
    notes = [
        "The paper's values are for ResNet-50 on ImageNet-100, with U²-Net's masks. OOD-noise is its reading: top-1 "
        f"over the trained classes, on the benchmark's images of them. It has {PAPERS_NOISE_IMAGES} such images"
        f"{_selected(results, item)}, so its class list may differ, and no OOD column shows a difference. The "
        "other OOD columns follow the benchmark's rule, on images whose sources were not trained on.",
        f"Nor do rows that depart from its recipe: {', '.join(sorted(departures))}." * bool(departures),
    ]
    return with_notes(results, item, [*results.row_columns, *scores], rows, *notes, *_notes(results, item))


def _selected(results: Results, item: ReportItem) -> str:
    counts = {details["class_images"] for row in item.rows if (details := results.details(row, "ood"))}
    return f" where we have {' or '.join(f'{count:,}' for count in sorted(counts))}" * bool(counts)


def _measured(results: Results, item: ReportItem, metrics: Mapping[str, str]) -> dict[str, Score]:
    """Of columns and their metrics, those that some row has."""
    return {
        title: ("ood", metric)
        for title, metric in metrics.items()
        if any(results.scores(row, "ood", metric) for row in item.rows)
    }


def _partial(results: Results, item: ReportItem, title: str, metric: str, sets: Collection[str]) -> str:
    """A mean over fewer sets or images has a column of its own, whose title says so."""
    counts = {sum(bool(results.scores(row, "ood", f"{metric}_{name}")) for name in sets) for row in item.rows}
    return f"{title}, partial ({' or '.join(map(str, sorted(counts - {0})))} of {len(sets)} sets)"


def _group_means(results: Results, item: ReportItem) -> dict[str, Score]:
    columns: dict[str, Score] = {}
    for group in GROUPS:
        title, sets = f"OOD-{group}", [name for name, each in SETS.items() if each.group == group]
        columns[title] = ("ood", f"top1_{group}")
        partial_title = _partial(results, item, title, "top1", sets)
        columns |= _measured(results, item, {partial_title: f"top1_{group}_partial"})
    return columns


def _notes(results: Results, item: ReportItem) -> list[str]:
    return list(dict.fromkeys(note for row in item.rows for note in _notes_on(results, row)))


def _notes_on(results: Results, row: Row) -> Iterator[str]:
    details, whose = results.details(row, "ood"), results.heading(row)[0]
    if not details:
        return
    present = details["present"]
    if missing := [name for name in SETS if name not in present]:
        yield f"The folder lacks {len(missing)} of the 17 sets: {', '.join(missing)}."
    if short := [
        f"{count:,} of {name}'s {SETS[name].images:,}" for name, count in present.items() if count < SETS[name].images
    ]:
        yield f"It has only {' and '.join(short)} images."
    if len(details["categories"]) < 16:
        yield (
            f"{whose}: only {', '.join(details['categories'])} are known, so only their images are scored, at a chance "
            f"level of {details['chance']:.1f}%, and shape bias rests on {details['conflicts']} conflicts among them. "
            "People chose among all 16."
        )
    if unscored := [name for name in present if name not in details["scored"]]:
        count = len(details["scored"])
        yield f"{whose}: no image of {', '.join(unscored)} can be scored, so its means are of {count} sets in all."
    if details["seen"]:
        yield f"{whose}: the benchmark's rule leaves out {details['seen']:,} images whose sources were training images."
    if details["class_images"]:
        yield f"{whose}: top-1 by class is on the {details['class_images']:,} OOD-noise images whose names give one."
    if details["image_size"] != SIDE:
        yield f"{whose}: the benchmark's {SIDE} px images are resized to {details['image_size']} px."
