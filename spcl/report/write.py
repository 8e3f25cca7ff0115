"""Write the files of each table and figure, and record the results that they were made from."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import matplotlib

from spcl.files import as_csv, replacing, write_text
from spcl.outputs.report_items import ReportItem
from spcl.outputs.staleness import answer_file, item_inputs, record_inputs
from spcl.outputs.study_folder import StudyFiles
from spcl.report import (
    accuracy_tables,
    curves,
    dial,
    formats,
    headlines,
    maps,
    metrics,
    ood_tables,
    pictures,
    profiles,
    shape_tables,
    summary,
    sweeps,
)
from spcl.report.comparison import ComparisonResults
from spcl.report.findings import Answer, answer
from spcl.report.page import Parts, render_page
from spcl.report.plotting import STYLE
from spcl.report.results import Results, StudyResults
from spcl.report.table import Table

Writing = Callable[[str], AbstractContextManager[Path]]  # maps a file's name to the scratch path to write
# An item's `form` is the name of a function (results, item) in one of these modules.
TABLE_MODULES = (accuracy_tables, shape_tables, ood_tables, dial, headlines, sweeps)
FIGURE_MODULES = (curves, pictures, maps, profiles, dial, summary, sweeps)


class Report(NamedTuple):
    answer: Answer
    metrics: list[metrics.Line]


def write_report(study: StudyResults, name: str) -> None:
    files = StudyFiles(study.folder)
    parts = {part: each.files for part, each in study.report_items.items() if name in (part, "report")}
    files.require_free(parts)
    files.keep_unrecorded(parts)
    _write_and_record(study, name, files.own.writing)


def _write_and_record(study: StudyResults, name: str, writing: Writing) -> Table | None:
    item = study.report_items[name]
    # Record the inputs before writing, so that a later run can remove stale files.
    # Record the definition, which marks the files as up to date, only once all are written.
    inputs = item_inputs(item, study.read)
    record_inputs(study.folder, name, inputs | {"definition": None})
    if name == "report":
        parts = {part: _write_and_record(study, part, writing) for part in study.report_items if part != name}
        table, text = None, _write_page(study, parts, writing).answer.text
    else:
        table = _write_files(study, item, writing)
        text = formats.as_text(table) if table else ""
    write_text(answer_file(study.folder, name), text)
    record_inputs(study.folder, name, inputs)
    return table


def write_comparison(results: ComparisonResults) -> Report:
    """Write the report into a folder that has none yet."""

    def writing(name: str) -> AbstractContextManager[Path]:
        return replacing(results.folder / name)

    parts = {name: _write_files(results, item, writing) for name, item in results.report_items.items()}
    return _write_page(results, parts, writing)


def _write_page(results: StudyResults | ComparisonResults, parts: Parts, writing: Writing) -> Report:
    tables = {name: table for name, table in parts.items() if table}
    report = Report(answer(results, tables), metrics.metric_lines(results, tables.values()))
    numbers = as_csv(report.metrics, metrics.COLUMNS)
    page = render_page(results, parts, report.answer, numbers)
    with writing("metrics.csv") as metrics_file, writing("report.html") as page_file:
        metrics_file.write_bytes(numbers)
        write_text(page_file, page)
    return report


def _find_form(form: str, modules: Iterable[ModuleType]) -> Callable:
    for module in modules:
        if hasattr(module, form):
            return getattr(module, form)
    raise KeyError(form)


def _write_files(results: Results, item: ReportItem, writing: Writing) -> Table | None:
    if item.name.startswith("tables/"):
        table = _find_form(item.form, TABLE_MODULES)(results, item)
        for suffix, content in formats.as_files(table, item.name.removeprefix("tables/")).items():
            with writing(f"{item.name}.{suffix}") as scratch:
                scratch.write_bytes(content)
        return table
    with matplotlib.rc_context(STYLE):
        figure = _find_form(item.form, FIGURE_MODULES)(results, item)
        for name in item.files:
            with writing(name) as scratch:
                figure.savefig(scratch)
    return None
