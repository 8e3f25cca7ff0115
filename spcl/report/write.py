"""Write a table or figure's files, and a receipt of the results that went into them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from spcl.files import replacing, write_csv, write_text
from spcl.outputs.report_items import ReportItem
from spcl.outputs.staleness import item_inputs, record_inputs
from spcl.outputs.study_folder import StudyFiles
from spcl.report import accuracy_tables, curves, formats, maps, ood_tables, pictures, profiles, shape_tables
from spcl.report.comparison import ComparisonResults
from spcl.report.page import comparison_page, study_page
from spcl.report.plotting import STYLE
from spcl.report.results import Results, StudyResults
from spcl.report.table import Table

Writing = Callable[[str], AbstractContextManager[Path]]  # from a file's name, to where its content goes
METRIC_COLUMNS = ("dataset", "method", "epochs", "seed", "evaluation", "metric", "value", "flag")
TABLES: dict[str, Callable[[Results, ReportItem], Table]] = {
    form.__name__: form
    for form in (
        *(
            accuracy_tables.accuracy,
            accuracy_tables.original_and_styled,
            accuracy_tables.by_style,
            accuracy_tables.by_budget,
            accuracy_tables.claims,
            accuracy_tables.metrics,
        ),
        *(shape_tables.cues, shape_tables.fusion, shape_tables.prototypes, shape_tables.variants),
        *(ood_tables.ood, ood_tables.ood_sets, ood_tables.ood_conditions, ood_tables.shape_augmentation),
    )
}
FIGURES: dict[str, Callable[[Results, ReportItem], Figure]] = {
    **{
        form.__name__: form
        for form in (
            *(curves.by_epochs, curves.by_time, curves.training, curves.stability),
            *(pictures.silhouettes, pictures.doubts, pictures.styles, pictures.views, pictures.counterfactuals),
            *(pictures.cue_samples, pictures.gallery, maps.maps, maps.original_maps, maps.styled_maps),
            *(profiles.cue_profiles, profiles.shape_bias),
        )
    },
    "ami": curves.ami,
    "photograph_ami": partial(curves.ami, only="photographs"),
    "silhouette_ami": partial(curves.ami, only="silhouettes"),
}


def write_report(study: StudyResults, name: str) -> None:
    files = StudyFiles(study.folder)
    parts = {part: each.files for part, each in study.report_items.items() if name in (part, "report")}
    files.require_free(parts)
    files.keep_unrecorded(parts)
    _write_and_record(study, name, files.own.writing)


def _write_and_record(study: StudyResults, name: str, writing: Writing) -> Table | None:
    item, table = study.report_items[name], None
    # The receipt lists its results before any file shows them, so that a later run can take those files out,
    # and it vouches for the files only once they are all written.
    inputs = item_inputs(item, study.read)
    record_inputs(study.folder, name, inputs | {"definition": None})
    if name == "report":
        parts = {part: _write_and_record(study, part, writing) for part in study.report_items if part != name}
        _write_page(study, study_page(study, parts), writing)
    else:
        table = _write_files(study, item, writing)
    record_inputs(study.folder, name, inputs)
    return table


def write_comparison(results: ComparisonResults) -> dict[str, Table]:
    """Into a folder that has no report yet. Returns its tables, by name."""

    def writing(name: str) -> AbstractContextManager[Path]:
        return replacing(results.folder / name)

    parts = {name: _write_files(results, item, writing) for name, item in results.report_items.items()}
    _write_page(results, comparison_page(results, parts), writing)
    return {name: table for name, table in parts.items() if table}


def _write_page(results: Results, page: str, writing: Writing) -> None:
    with writing("metrics.csv") as metrics, writing("report.html") as report:
        write_csv(metrics, results.metrics(), METRIC_COLUMNS)
        write_text(report, page)


def _write_files(results: Results, item: ReportItem, writing: Writing) -> Table | None:
    if item.name.startswith("tables/"):
        table = TABLES[item.form](results, item)
        csv, markdown, latex = item.files
        with writing(csv) as scratch:
            write_csv(scratch, formats.as_records(table), table.columns[:1])
        for name, form in ((markdown, formats.as_markdown), (latex, formats.as_latex)):
            with writing(name) as scratch:
                write_text(scratch, form(table))
        return table
    with matplotlib.rc_context(STYLE):
        figure = FIGURES[item.form](results, item)
        for name in item.files:
            with writing(name) as scratch:
                figure.savefig(scratch)
    return None
