"""The tables of the model-vs-human benchmark, and of the shape-augmentation paper."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from spcl.datasets.ood import GROUPS, SETS, SIDE
from spcl.outputs.report_items import ReportItem, Row
from spcl.plan.report_items import AUGMENTATION_ROWS
from spcl.report.accuracy_tables import published_values
from spcl.report.results import Results
from spcl.report.shape_tables import RANKED, conflict_scores, counts, ranked_by_shape
from spcl.report.table import Line, Score, Table, Value, by_row, count_of, value_of, with_notes

PAPER = "Shape augmentation"
PAPERS_NOISE_IMAGES = 543
CLEAN = {
    "Clean top-1": ("ood", "clean_top1"),
    "Undistorted top-1": ("ood", "top1_colour_cr"),
    "Clean top-1, by a probe": ("linear", "top1"),
}


def ood(results: Results, item: ReportItem) -> Table:
    item = ranked_by_shape(results, item, "ood")
    clean = clean_scores(results, item)
    hint = "" if clean else "Clean accuracy needs the set colour, test=, or images= with the evaluation linear."
    scores = conflict_scores("ood") | (clean or {"Clean top-1": ("linear", "top1")})
    scores |= {"All sets": ("ood", "top1"), **_group_means(results, item)}
    scores |= _if_measured(results, item, "Error consistency", "error_consistency")
    title = _partial(results, item, "Error consistency", "error_consistency", SETS)
    scores |= _if_measured(results, item, title, "error_consistency_partial")
    scores |= _if_measured(results, item, "Class top-1", "class_top1")
    table = by_row(results, item, scores, RANKED, hint, *_notes(results, item))
    images = {row: sum(results.details(row, "ood").get("scored", {}).values()) for row in item.rows}
    table = table.with_column("Images", [count_of(results, row, "ood", "images", images[row]) for row in item.rows])
    table = table.with_column("Conflicts", counts(results, item, "ood", "conflicts"))
    known = {row: len(results.details(row, "ood").get("categories", ())) for row in item.rows}
    return table.with_column("Categories", [count_of(results, row, "ood", "categories", known[row]) for row in known])


def clean_scores(results: Results, item: ReportItem) -> dict[str, Score]:
    """The clean-accuracy columns: for each row, its first test set, or else the first of CLEAN that it has."""
    sets = (name for row in item.rows for name in results.details(row, "test").get("sets", ()))
    clean = {f"Top-1 on {name}": ("test", f"top1_{name}") for name in islice(sets, 1)} | CLEAN
    firsts = {next((title for title in clean if results.scores(row, *clean[title])), None) for row in item.rows}
    return {title: score for title, score in clean.items() if title in firsts}


def ood_sets(results: Results, item: ReportItem) -> Table:
    present = {name for row in item.rows for name in results.details(row, "ood").get("present", ())}
    return by_row(results, item, {name: ("ood", f"top1_{name}") for name in SETS if name in present})


def ood_conditions(results: Results, item: ReportItem) -> Table:
    rows: list[Line] = []
    for row in item.rows:
        details = results.details(row, "ood")
        for name, count in details.get("scored", {}).items():
            values = [value_of(results, row, "ood", f"{metric}_{name}") for metric in ("top1", "error_consistency")]
            rows.append(
                [
                    *results.heading(row),
                    name,
                    "all that count",
                    count_of(results, row, "ood", f"images_{name}", count),
                    *values,
                ]
            )
            for _, condition, count in (each for each in details["conditions"] if each[0] == name):
                shown = condition if condition in SETS[name].conditions else f"{condition} (not counted)"
                value = value_of(results, row, "ood", f"top1_{name}_{condition}")
                images = count_of(results, row, "ood", f"images_{name}_{condition}", count)
                rows.append([*results.heading(row), name, shown, images, value, Value(None)])
    columns = [*results.row_columns, "Set", "Condition", "Images", "Top-1", "Error consistency"]
    return with_notes(results, item, columns, rows)


def shape_augmentation(results: Results, item: ReportItem) -> Table:
    scores = {"Top-1": ("linear", "top1"), "OOD-noise": ("ood", "class_top1")}
    for title, score in _group_means(results, item).items():
        scores[title.replace("OOD-noise", "OOD-noise, unseen")] = score
    departures = {name for row in item.rows for name in _departures(results, row)}
    sizes = {details["class_images"] for row in item.rows if (details := results.details(row, "ood"))}
    ours = f" where we have {' or '.join(f'{count:,}' for count in sorted(sizes))}" if sizes else ""
    notes = [
        "The paper's values are for ResNet-50 on ImageNet-100, with U²-Net's masks. OOD-noise is its reading: top-1 "
        f"over the trained classes, on the benchmark's images of them. It has {PAPERS_NOISE_IMAGES} such images"
        f"{ours}, so its class list may differ, and no OOD column shows a difference. The "
        "other OOD columns follow the benchmark's rule, on images whose sources were not trained on.",
        f"Nor do rows that depart from its recipe: {', '.join(sorted(departures))}." if departures else "",
    ]
    return by_row(results, item, scores, *notes, *_notes(results, item), read=_beside_the_paper)


def _departures(results: Results, row: Row) -> list[str]:
    """The settings in which a row differs from the paper's recipe."""
    settings = results.datasets[row[0]]["methods"].get(row[1], {"departures": []})["departures"]
    return settings if row[2] == AUGMENTATION_ROWS[row[1]] else [*settings, "epochs"]


def _beside_the_paper(results: Results, row: Row, evaluation: str, metric: str) -> Value:
    published = published_values(("imagenet100", row[1], AUGMENTATION_ROWS[row[1]]), evaluation, metric).get(PAPER)
    comparable = evaluation == "linear" and not _departures(results, row)
    return replace(value_of(results, row, evaluation, metric), published=published, comparable=comparable)


def _if_measured(results: Results, item: ReportItem, title: str, metric: str) -> dict[str, Score]:
    """The metric's column, or nothing if no row has a score."""
    return {title: ("ood", metric)} if any(results.scores(row, "ood", metric) for row in item.rows) else {}


def _partial(results: Results, item: ReportItem, title: str, metric: str, sets: Collection[str]) -> str:
    """The title of the separate column for a mean over only some of the sets or images."""
    present = {sum(bool(results.scores(row, "ood", f"{metric}_{name}")) for name in sets) for row in item.rows}
    return f"{title}, partial ({' or '.join(map(str, sorted(present - {0})))} of {len(sets)} sets)"


def _group_means(results: Results, item: ReportItem) -> dict[str, Score]:
    columns: dict[str, Score] = {}
    for group in GROUPS:
        title = f"OOD-{group}"
        sets = [name for name, each in SETS.items() if each.group == group]
        columns[title] = ("ood", f"top1_{group}")
        partial_title = _partial(results, item, title, "top1", sets)
        columns |= _if_measured(results, item, partial_title, f"top1_{group}_partial")
    return columns


def _notes(results: Results, item: ReportItem) -> list[str]:
    return list(dict.fromkeys(note for row in item.rows for note in _notes_on(results, row)))


def _notes_on(results: Results, row: Row) -> Iterator[str]:
    if not (details := results.details(row, "ood")):
        return
    model = results.heading(row)[0]
    present = details["present"]
    if missing := [name for name in SETS if name not in present]:
        yield f"The folder lacks {len(missing)} of the 17 sets: {', '.join(missing)}."
    if short := [f"{n:,} of {name}'s {SETS[name].images:,}" for name, n in present.items() if n < SETS[name].images]:
        yield f"It has only {' and '.join(short)} images."
    if len(details["categories"]) < 16:
        yield (
            f"{model}: only {', '.join(details['categories'])} are known, so only their images are scored, at a chance "
            f"level of {details['chance']:.1f}%, and shape bias rests on {details['conflicts']} conflicts among them. "
            "People chose among all 16."
        )
    if unscored := [name for name in present if name not in details["scored"]]:
        count = len(details["scored"])
        yield f"{model}: no image of {', '.join(unscored)} can be scored, so its means are of {count} sets in all."
    if details["seen"]:
        yield f"{model}: the benchmark's rule leaves out {details['seen']:,} images whose sources were training images."
    if details["class_images"]:
        yield f"{model}: top-1 by class is on the {details['class_images']:,} OOD-noise images whose names give one."
    if details["image_size"] != SIDE:
        yield f"{model}: the benchmark's {SIDE} px images are resized to {details['image_size']} px."
