"""Write an exhibit's files, and a receipt of the results that went into them."""

from collections.abc import Callable
from functools import partial

import matplotlib
from matplotlib.figure import Figure

from spcl.files import replacing, write_csv, write_text
from spcl.report import curves, formats, pictures, tables
from spcl.report.look import STYLE
from spcl.report.page import render_page
from spcl.report.results import StudyResults
from spcl.study.exhibits import Exhibit
from spcl.study.receipts import exhibit_receipt, write_receipt

METRIC_COLUMNS = ("dataset", "method", "epochs", "seed", "evaluation", "metric", "value")
FIGURES: dict[str, Callable[[StudyResults, Exhibit], Figure]] = {
    "by_epochs": curves.by_epochs,
    "by_time": curves.by_time,
    "training": curves.training,
    "ami": curves.ami,
    "photograph_ami": partial(curves.ami, only="photographs"),
    "silhouette_ami": partial(curves.ami, only="silhouettes"),
    "silhouettes": pictures.silhouettes,
    "styles": pictures.styles,
    "maps": pictures.maps,
    "original_maps": pictures.original_maps,
    "styled_maps": pictures.styled_maps,
}


def write_exhibit(study: StudyResults, name: str) -> None:
    exhibit = study.exhibits[name]
    paths = [study.folder / file for file in exhibit.files]
    # The receipt lists its results before any file shows them, so that a later run can take those files out,
    # and it vouches for the files only once they are all written.
    receipt = exhibit_receipt(exhibit, study.read)
    write_receipt(study.folder, name, receipt | {"definition": None})
    if name == "report":
        for part in study.exhibits:
            if part != name:
                write_exhibit(study, part)
        write_csv(paths[1], study.metrics(), METRIC_COLUMNS)
        write_text(paths[0], render_page(study))
    elif exhibit.form in tables.FORMS:
        table = tables.FORMS[exhibit.form](study, exhibit)
        write_csv(paths[0], formats.as_records(table), table.columns[:1])
        write_text(paths[1], formats.as_markdown(table))
        write_text(paths[2], formats.as_latex(table))
    else:
        with matplotlib.rc_context(STYLE):
            figure = FIGURES[exhibit.form](study, exhibit)
            for path in paths:
                with replacing(path) as scratch:
                    figure.savefig(scratch)
    write_receipt(study.folder, name, receipt)
