"""Write an exhibit's files, and a receipt of the results that went into them."""

from collections.abc import Callable
from functools import partial

import matplotlib
from matplotlib.figure import Figure

from spcl.files import replacing, write_csv, write_text
from spcl.report import curves, formats, maps, ood_tables, pictures, profiles, shape_tables, tables
from spcl.report.comparison import ComparisonResults
from spcl.report.grid import Table
from spcl.report.look import STYLE
from spcl.report.page import comparison_page, study_page
from spcl.report.results import Results, StudyResults
from spcl.study.exhibits import Exhibit
from spcl.study.receipts import exhibit_receipt, write_receipt

METRIC_COLUMNS = ("dataset", "method", "epochs", "seed", "evaluation", "metric", "value")
TABLES: dict[str, Callable[[Results, Exhibit], Table]] = {
    form.__name__: form
    for form in (
        *(tables.accuracy, tables.original_and_styled, tables.by_style, tables.by_budget, tables.claims),
        *(shape_tables.cues, shape_tables.fusion, shape_tables.prototypes, shape_tables.variants),
        *(ood_tables.ood, ood_tables.ood_sets, ood_tables.ood_conditions, ood_tables.shape_augmentation),
    )
}
FIGURES: dict[str, Callable[[Results, Exhibit], Figure]] = {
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


def write_exhibit(study: StudyResults, name: str) -> Table | None:
    exhibit, table = study.exhibits[name], None
    # The receipt lists its results before any file shows them, so that a later run can take those files out,
    # and it vouches for the files only once they are all written.
    receipt = exhibit_receipt(exhibit, study.read)
    write_receipt(study.folder, name, receipt | {"definition": None})
    if name == "report":
        parts = {part: write_exhibit(study, part) for part in study.exhibits if part != name}
        _write_page(study, study_page(study, parts))
    else:
        table = _write_files(study, exhibit)
    write_receipt(study.folder, name, receipt)
    return table


def write_comparison(results: ComparisonResults) -> dict[str, Table]:
    """Returns its tables, by name."""
    parts = {name: _write_files(results, exhibit) for name, exhibit in results.exhibits.items()}
    _write_page(results, comparison_page(results, parts))
    return {name: table for name, table in parts.items() if table}


def _write_page(results: Results, page: str) -> None:
    write_csv(results.folder / "metrics.csv", results.metrics(), METRIC_COLUMNS)
    write_text(results.folder / "report.html", page)


def _write_files(results: Results, exhibit: Exhibit) -> Table | None:
    paths = [results.folder / file for file in exhibit.files]
    if exhibit.name.startswith("tables/"):
        table = TABLES[exhibit.form](results, exhibit)
        write_csv(paths[0], formats.as_records(table), table.columns[:1])
        write_text(paths[1], formats.as_markdown(table))
        write_text(paths[2], formats.as_latex(table))
        return table
    with matplotlib.rc_context(STYLE):
        figure = FIGURES[exhibit.form](results, exhibit)
        for path in paths:
            with replacing(path) as scratch:
                figure.savefig(scratch)
    return None
