"""Write the files of each table and figure, and record the results that they were made from."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import matplotlib

from spcl.files import as_csv, replacing, write_text
from spcl.outputs.report_items import ReportItem
from spcl.outputs.staleness import answer_file, item_inputs, record_inputs
from spcl.outputs.study_folder import StudyFiles
from spcl.report import claims, curves, errors, formats, headlines, maps, paper, pictures, summary, sweeps
from spcl.report.findings import Answer, answer
from spcl.report.folder import Folder
from spcl.report.page import Parts, render_page
from spcl.report.plotting import STYLE
from spcl.report.score_table import NAMES, ScoreTable
from spcl.report.table import Table

Writing = Callable[[str], AbstractContextManager[Path]]  # maps a file's name to the scratch path to write
# What makes each item that no evaluation declares, by its `form` in study.json.
FORMS: dict[str, Callable[..., Any]] = {
    "summary": summary.main_scores,
    "shape_and_accuracy": summary.shape_and_accuracy,
    "profile": headlines.profile,
    "differences": headlines.table_of_differences,
    "classes": errors.class_table,
    "confusions": errors.confusion_figure,
    "changes": errors.changed_images,
    "sweep_table": sweeps.sweep_table,
    "sweep_figure": sweeps.sweep_figure,
    "claims": claims.table_of_claims,
    "variants": paper.variants,
    "original_and_styled": paper.original_and_styled,
    "by_budget": paper.by_budget,
    "shape_augmentation": paper.shape_augmentation,
    "by_epochs": curves.by_epochs,
    "by_time": curves.by_time,
    "training": curves.training,
    "photograph_ami": curves.photograph_ami,
    "silhouette_ami": curves.silhouette_ami,
    "original_maps": maps.original_maps,
    "styled_maps": maps.styled_maps,
    "silhouettes": pictures.samples,
    "views": pictures.samples,
    "doubts": pictures.doubts,
    "styles": pictures.styles,
    "counterfactuals": pictures.counterfactuals,
    "gallery": pictures.gallery,
}


class Report(NamedTuple):
    answer: Answer
    metrics: list[dict[str, Any]]  # the lines of metrics.csv


def score_table(folder: Folder) -> ScoreTable:
    """The stored scores, and all that derive from them."""
    scores = ScoreTable(folder)
    for evaluation in scores.folder.evaluations:
        rows = [row for row in folder.planned_rows if evaluation.name in row.planned]
        for derive in map(resolve_name, evaluation.derived):
            scores.add(score for row in rows for score in derive(scores, row))
    for derive in (
        ScoreTable.changes,
        headlines.differences,
        paper.variant_scores,
        paper.published_scores,
        claims.claim_scores,
        errors.class_scores,
    ):
        scores.add(derive(scores))
    return scores


def write_report(study: Folder, name: str) -> None:
    files = StudyFiles(study.path)
    items = [item for item in study.items.values() if name in (item.name, "report")]
    files.require_free(file for item in items for file in item.files)
    files.retire(files.unrecorded())
    _write_and_record(score_table(study), name, files.writing)


def _write_and_record(scores: ScoreTable, name: str, writing: Writing) -> Table | None:
    study = scores.folder
    # Record the inputs before writing, so that a later run can remove stale files.
    # Record the definition, which marks the files as up to date, only once all are written.
    inputs = item_inputs(study.items[name], study.read)
    record_inputs(study.path, name, inputs | {"definition": None})
    if name == "report":
        parts = {part: _write_and_record(scores, part, writing) for part in study.items if part != name}
        table, text = None, _write_page(scores, parts, writing).answer.text
    else:
        table = _write_files(scores, study.items[name], writing)
        text = formats.as_text(table) if table else ""
    write_text(answer_file(study.path, name), text)
    record_inputs(study.path, name, inputs)
    return table


def write_new_report(folder: Folder) -> Report:
    """Write the report into a folder that has none yet."""

    def writing(name: str) -> AbstractContextManager[Path]:
        return replacing(folder.path / name)

    scores = score_table(folder)
    return _write_page(
        scores, {name: _write_files(scores, item, writing) for name, item in folder.items.items()}, writing
    )


def _write_page(scores: ScoreTable, parts: Parts, writing: Writing) -> Report:
    report = Report(answer(scores, {name: table for name, table in parts.items() if table}), scores.records())
    numbers = as_csv(report.metrics, NAMES)
    page = render_page(scores, parts, report.answer, numbers)
    with writing("metrics.csv") as metrics_file, writing("report.html") as page_file:
        metrics_file.write_bytes(numbers)
        write_text(page_file, page)
    return report


def _write_files(scores: ScoreTable, item: ReportItem, writing: Writing) -> Table | None:
    declared = {shown.name: shown.form for evaluation in scores.folder.evaluations for shown in evaluation.items}
    make = resolve_name(declared[item.name]) if item.name in declared else FORMS[item.form]
    with matplotlib.rc_context(STYLE):
        made = make(scores, item, scores.folder.rows_of(item.name))
        files = formats.as_files(made, item.name.removeprefix("tables/")) if isinstance(made, Table) else {}
        for name in item.files:
            with writing(name) as scratch:
                if files:
                    scratch.write_bytes(files[name.rpartition(".")[2]])
                else:
                    made.savefig(scratch)
                    made.set_layout_engine("none")  # the next format keeps this layout, which is slow to find
    return made if files else None
