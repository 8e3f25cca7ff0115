"""Write the files of each table and figure, and record the results that they were made from."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType

import matplotlib

from spcl.files import replacing, write_csv, write_text
from spcl.outputs.report_items import ReportItem
from spcl.outputs.staleness import item_inputs, record_inputs
from spcl.outputs.study_folder import StudyFiles
from spcl.report import accuracy_tables, curves, dial, formats, maps, ood_tables, pictures, profiles, shape_tables
from spcl.report.comparison import ComparisonResults
from spcl.report.page import comparison_page, study_page
from spcl.report.plotting import STYLE
from spcl.report.results import Results, StudyResults
from spcl.report.table import Table

Writing = Callable[[str], AbstractContextManager[Path]]  # maps a file's name to the scratch path to write
METRIC_COLUMNS = ("dataset", "method", "epochs", "seed", "evaluation", "metric", "value", "flag")
# An item's `form` is the name of a function (results, item) in one of these modules.
TABLE_MODULES = (accuracy_tables, shape_tables, ood_tables, dial)
FIGURE_MODULES = (curves, pictures, maps, profiles, dial)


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
        _write_page(study, study_page(study, parts), writing)
        table = None
    else:
        table = _write_files(study, item, writing)
    record_inputs(study.folder, name, inputs)
    return table


def write_comparison(results: ComparisonResults) -> dict[str, Table]:
    """Write the report into a folder that has none yet, and return its tables by name."""

    def writing(name: str) -> AbstractContextManager[Path]:
        return replacing(results.folder / name)

    parts = {name: _write_files(results, item, writing) for name, item in results.report_items.items()}
    _write_page(results, comparison_page(results, parts), writing)
    return {name: table for name, table in parts.items() if table}


def _write_page(results: Results, page: str, writing: Writing) -> None:
    with writing("metrics.csv") as metrics, writing("report.html") as report:
        write_csv(metrics, results.metrics(), METRIC_COLUMNS)
        write_text(report, page)


def _find_form(form: str, modules: Iterable[ModuleType]) -> Callable:
    for module in modules:
        if hasattr(module, form):
            return getattr(module, form)
    raise KeyError(form)


def _write_files(results: Results, item: ReportItem, writing: Writing) -> Table | None:
    if item.name.startswith("tables/"):
        table = _find_form(item.form, TABLE_MODULES)(results, item)
        csv, markdown, latex = item.files
        with writing(csv) as scratch:
            write_csv(scratch, formats.as_records(table), table.columns[:1])
        for name, form in ((markdown, formats.as_markdown), (latex, formats.as_latex)):
            with writing(name) as scratch:
                write_text(scratch, form(table))
        return table
    with matplotlib.rc_context(STYLE):
        figure = _find_form(item.form, FIGURE_MODULES)(results, item)
        for name in item.files:
            with writing(name) as scratch:
                figure.savefig(scratch)
    return None
