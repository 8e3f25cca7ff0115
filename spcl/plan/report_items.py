"""A study's tables, figures and page, and the results that each is made from."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from spcl.config.datasets import DATASETS
from spcl.config.methods import baselines_of, is_trained
from spcl.config.sweeps import PREFIX, values_of
from spcl.evaluations.base import all_evaluations, showing_errors
from spcl.evaluations.ood import BENCHMARK
from spcl.outputs.cells import TRAINING, as_label, data_result
from spcl.outputs.report_items import Planned, ReportItem, RowKey, as_planned, counterparts, planned_by_row
from spcl.plan.study import Study

PAPER_METHODS = ("spcl", "moco", "spcl+moco", "pcl", "spcl+pcl")
# The rows of the shape-augmentation paper's table, with their epochs.
AUGMENTATION_ROWS = {
    "supervised": 200,
    **{f"supervised-{suffix}": 245 for suffix in ("counterfactual", "background", "shapeaug")},
    **{name + suffix: 350 for name in ("supcon", "simclr") for suffix in ("", "-counterfactual", "-shapeaug")},
}
HEADLINES = [each.name for each in all_evaluations() if each.headlines]
ERRORS = showing_errors()


@dataclass(frozen=True)
class Contents:
    """The results that a report can show."""

    rows: Mapping[RowKey, Planned]
    paths: Collection[str]  # of results, the data sets' among them

    def of_cells(
        self,
        name: str,
        form: str,
        title: str,
        rows: Iterable[RowKey],
        results: Collection[str],
        seeds: int | None = None,
    ) -> ReportItem:
        """`seeds` limits how many of each row's it reads. Pictures are of one network."""
        rows = [as_planned(self.rows, row) for row in rows]
        planned = (self.rows.get(row, {}).get(result, {}) for row in rows for result in results)
        return ReportItem(name, form, title, rows, [path for each in planned for path in list(each.values())[:seeds]])

    def of_all(self, name: str, form: str, title: str, *results: str, longest: bool = False) -> ReportItem:
        return self.of_cells(name, form, title, self.rows_with(*results, longest=longest), results)

    def of_data(self, name: str, form: str, title: str, *results: str, only: Iterable[str] | None = None) -> ReportItem:
        datasets = dict.fromkeys(row[0] for row in self.rows) if only is None else only
        paths = [data_result(dataset, result) for dataset in datasets for result in results]
        return ReportItem(name, form, title, results=[path for path in paths if path in self.paths])

    def rows_with(self, *results: str, longest: bool = False) -> list[RowKey]:
        """In order of data set, method as the user listed them, and budget."""
        found = [row for row, planned in self.rows.items() if planned.keys() & set(results)]
        methods = list(dict.fromkeys(row[1] for row in found))
        rows = sorted(found, key=lambda row: (row[0], methods.index(row[1]), row[2]))
        return list({row[:2]: row for row in rows}.values()) if longest else rows


def plan_items(plan: Study) -> dict[str, ReportItem]:
    contents, preset = Contents(planned_by_row(plan.cells), plan.results), plan.request.preset
    report_items = [*items_of_scores(contents), *_of_training(contents), *_of_sweeps(contents)]
    report_items += _of_the_paper(plan, contents) if preset == "paper" else []
    report_items += [_augmentation_table(contents)] if preset == "shape-augmentation" else []
    report_items.append(ReportItem("report", "page", plan.request.study, results=list(plan.results)))
    return {item.name: item for item in report_items if item.results}


def items_of_scores(contents: Contents, summary_form: str = "summary") -> Iterator[ReportItem]:
    """The tables and figures that the evaluations declare, and those that compare their headlines."""
    declared = [(shown, evaluation.name) for evaluation in all_evaluations() for shown in evaluation.items]
    for shown in {shown.name: shown for shown, _ in declared}.values():
        if shown.pictures:
            yield contents.of_data(shown.name, shown.form, shown.title, shown.pictures)
            continue
        names = [name for each, name in declared if each.name == shown.name]
        rows, seeds = contents.rows_with(*names, longest=shown.longest_only), 1 if shown.first_seed_only else None
        yield contents.of_cells(shown.name, shown.form, shown.title, rows, [*names, *shown.beside], seeds)
    yield contents.of_all("figures/summary", summary_form, "The main scores", *HEADLINES)
    yield contents.of_all("tables/classes", "classes", "Top-1 for each class, in percent", *ERRORS, longest=True)
    yield contents.of_all("figures/confusions", "confusions", "Confusion matrices", *ERRORS, longest=True)
    methods = {row[:2] for row in contents.rows_with(*HEADLINES)}
    if len(methods) > len({dataset for dataset, _ in methods}):
        yield contents.of_all("tables/differences", "differences", "Differences on the same images", *HEADLINES)


def _of_training(contents: Contents) -> Iterator[ReportItem]:
    of_all, of_cells, of_data = contents.of_all, contents.of_cells, contents.of_data
    yield of_cells("tables/claims", "claims", "The paper's claims", contents.rows_with("linear"), ("linear", "style"))
    yield of_all("figures/accuracy_by_epochs", "by_epochs", "Accuracy against epochs", "linear")
    yield of_all("figures/accuracy_by_time", "by_time", "Accuracy against compute time", "linear")
    trained = [row for row in contents.rows_with(TRAINING, longest=True) if is_trained(row[1])]
    yield of_cells("figures/training", "training", "Training", trained, [TRAINING])
    yield of_data("figures/silhouettes", "silhouettes", "Silhouettes", "silhouettes")
    yield of_data("figures/doubts", "doubts", "The silhouettes with the highest uncertainty score", "doubts")
    yield of_data("figures/views", "views", "Shape-focused views", "views")
    yield of_data("figures/counterfactuals", "counterfactuals", "Counterfactuals", "counterfactual", "background")

    linear = contents.rows_with("linear")
    pairs = [
        (a, b) for a in linear for name in baselines_of(a[1]) for b in counterparts(linear, a, name) if b[2] <= a[2]
    ]
    compared = [row for row in linear if any(row in pair for pair in pairs)]
    yield of_cells(
        "tables/variants", "variants", "Each variant minus its baseline", compared, ("linear", "style", "cues")
    )

    for row in contents.rows_with("prototypes", longest=True):
        name = f"figures/prototypes_{row[0]}_{as_label(row[1])}"
        title = f"Prototypes of {row[1]} on {row[0]} at {row[2]} epochs"
        yield of_cells(name, "gallery", title, [row], ["prototypes"], seeds=1)


def _of_sweeps(contents: Contents) -> Iterator[ReportItem]:
    scored = contents.rows_with(*HEADLINES)
    for key in dict.fromkeys(key for row in scored for key in values_of(row[1])):
        rows = [row for row in scored if key in values_of(row[1])]
        for folder in ("tables", "figures"):
            yield contents.of_cells(
                f"{folder}/{PREFIX}{key}", f"sweep_{folder[:-1]}", f"Scores by {key}", rows, HEADLINES
            )


def _augmentation_table(contents: Contents) -> ReportItem:
    """The paper's rows, each at its own budget. A study that lacks that budget shows the method's longest."""
    results = ("linear", BENCHMARK)
    scored, rows = contents.rows_with(*results), []
    for dataset in dict.fromkeys(row[0] for row in scored):
        for method, epochs in AUGMENTATION_ROWS.items():
            budgets = [row[2] for row in scored if row[:2] == (dataset, method)]
            rows.append((dataset, method, epochs if epochs in budgets else max(budgets, default=epochs)))
    title = "Top-1 accuracy on held-out and out-of-distribution images"
    return contents.of_cells("tables/shape_augmentation", "shape_augmentation", title, rows, results)


def _of_the_paper(plan: Study, contents: Contents) -> Iterator[ReportItem]:
    """The paper's budgets are 400, half of that, and the switch epoch. A shrunk study takes its nearest."""
    budgets = sorted({cell.epochs for cell in plan.cells})
    full = budgets[-1]
    half, early = (min(budgets, key=lambda e: abs(e - aim)) for aim in (full / 2, plan.request.settings.switch_epoch))
    titles = {name: DATASETS[name] for name in ("imagenet100", "stl10", "imagenette")}
    present = [name for name in titles if name in plan.datasets and plan.datasets[name].source.kind == name]

    def item(number: str, form: str, title: str, rows: Iterable[RowKey], *results: str) -> ReportItem:
        folder = "tables" if number.startswith("table") else "figures"
        rows, seeds = [row for row in rows if row[0] in present], 1 if form.endswith("maps") else None
        return contents.of_cells(f"{folder}/{number}", form, title, rows, results, seeds)

    def styled(number: str, title: str, dataset: str, methods: Iterable[str], epochs: int | None = None) -> ReportItem:
        rows = [(dataset, method, epochs or (half if "+" in method else full)) for method in methods]
        return item(number, "original_and_styled", title, rows, "linear", "style")

    def grid(*datasets: str) -> list[RowKey]:
        return [(dataset, method, epochs) for dataset in datasets for method in PAPER_METHODS for epochs in budgets]

    def longest(*methods: str) -> list[RowKey]:
        return [("imagenet100", method, full) for method in methods]

    for number, dataset in ((1, "imagenet100"), (2, "stl10")):
        yield styled(f"table{number}", f"Accuracy on original and styled {titles[dataset]}", dataset, PAPER_METHODS)
    for number, (dataset, title) in enumerate(titles.items(), 3):
        yield item(f"table{number}", "by_budget", f"Linear top-1 accuracy on {title}", grid(dataset), "linear")
    yield styled("table6", "Loss terms, on STL-10", "stl10", ("shapeproto", "spcl"), early)
    orders = ("moco", "moco+spcl", "spcl+moco", "pcl", "pcl+spcl", "spcl+pcl")
    yield styled("table7", "Order of methods, on STL-10", "stl10", orders)
    yield item("figure2", "by_epochs", "Linear accuracy against pretraining epochs", grid(*titles), "linear")
    styled_sets = [name for name in present if name != "imagenette"]
    yield contents.of_data("figures/figure3", "styles", "Styled test images", "styles", only=styled_sets)
    mapped = longest("moco", "pcl", "spcl")
    yield item("figure4", "original_maps", "Sensitivity maps of original images", mapped, "smoothgrad")
    yield item("figure5", "styled_maps", "Sensitivity maps of one image in each style", mapped, "smoothgrad")
    yield item("figure6", "photograph_ami", "AMI of photograph clusters", longest("pcl", "spcl+pcl"), "ami")
    yield item("figure7", "silhouette_ami", "AMI of silhouette clusters", longest("spcl"), "ami")
