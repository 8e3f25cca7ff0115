"""A study's tables, figures and page, and the results that each is made from."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from spcl.study.cells import TRAINING, Cell, data_result
from spcl.study.plan import Plan

VERSION = 1  # raise it when a code change alters what an exhibit shows
SUFFIXES = {"tables": ("csv", "md", "tex"), "figures": ("png", "pdf")}
PAPER_METHODS = ("spcl", "moco", "spcl+moco", "pcl", "spcl+pcl")
SCORES = ("linear", "knn", "style")

Row = tuple[str, str, int]  # data set, method, epochs


@dataclass(frozen=True)
class Exhibit:
    """`name` is its path in the study's folder, less the suffix; `form` names the function that makes it."""

    name: str
    form: str
    title: str
    rows: list[Row] = field(default_factory=list)  # a row that the study lacks is shown as a gap
    results: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        if self.name == "report":
            return ["report.html", "metrics.csv"]
        return [f"{self.name}.{suffix}" for suffix in SUFFIXES[self.name.partition("/")[0]]]


def plan_exhibits(plan: Plan) -> dict[str, Exhibit]:
    exhibits = [*_general(plan), *(_of_the_paper(plan) if plan.request.preset == "paper" else ())]
    exhibits.append(Exhibit("report", "page", plan.request.study, results=list(plan.results)))
    return {exhibit.name: exhibit for exhibit in exhibits if exhibit.results}


def _of_cells(plan: Plan, name: str, form: str, title: str, rows: Iterable[Row], results: Iterable[str]) -> Exhibit:
    rows = list(rows)
    wanted = set(rows)
    cells = [cell for cell in plan.cells if cell[:3] in wanted]
    if "smoothgrad" in results:  # maps are of one network
        cells = [cell for cell in cells if cell.seed == min(other.seed for other in cells if other[:3] == cell[:3])]
    paths = [cell.result(result) for cell in cells for result in results if result in plan.cells[cell]]
    return Exhibit(name, form, title, rows, paths)


def _of_data(plan: Plan, name: str, form: str, title: str, datasets: Iterable[str], result: str) -> Exhibit:
    paths = [data_result(dataset, result) for dataset in datasets]
    return Exhibit(name, form, title, results=[path for path in paths if path in plan.results])


def _rows_with(plan: Plan, *results: str, longest: bool = False) -> list[Row]:
    """In order of data set, method as the user listed them, and budget."""
    cells: list[Cell] = [cell for cell, names in plan.cells.items() if set(names) & set(results)]
    methods = list(dict.fromkeys(cell.method for cell in cells))
    rows = sorted({cell[:3] for cell in cells}, key=lambda row: (row[0], methods.index(row[1]), row[2]))
    return list({row[:2]: row for row in rows}.values()) if longest else rows


def _general(plan: Plan) -> Iterator[Exhibit]:
    scored, linear = _rows_with(plan, *SCORES), _rows_with(plan, "linear")
    trained = [row for row in _rows_with(plan, TRAINING, longest=True) if row[1] != "random"]
    yield _of_cells(plan, "tables/accuracy", "accuracy", "Accuracy on held-out images, in percent", scored, SCORES)
    yield _of_cells(
        plan, "tables/styles", "by_style", "Top-1 accuracy in each style", _rows_with(plan, "style"), ["style"]
    )
    yield _of_cells(plan, "tables/claims", "claims", "The paper's claims", scored, ("linear", "style"))
    yield _of_cells(plan, "figures/accuracy_by_epochs", "by_epochs", "Accuracy against epochs", linear, ["linear"])
    yield _of_cells(plan, "figures/accuracy_by_time", "by_time", "Accuracy against compute time", linear, ["linear"])
    yield _of_cells(plan, "figures/training", "training", "Training", trained, [TRAINING])
    yield _of_data(plan, "figures/silhouettes", "silhouettes", "Silhouettes", plan.datasets, "silhouettes")
    yield _of_data(plan, "figures/styles", "styles", "Styled test images", plan.datasets, "styles")
    mapped, clustered = (_rows_with(plan, name, longest=True) for name in ("smoothgrad", "ami"))
    yield _of_cells(plan, "figures/smoothgrad", "maps", "SmoothGrad maps", mapped, ["smoothgrad"])
    yield _of_cells(plan, "figures/ami", "ami", "Agreement of clusters with classes", clustered, ["ami"])


def _of_the_paper(plan: Plan) -> Iterator[Exhibit]:
    """The paper's budgets are 400, half of that, and the switch epoch. A shrunk study takes its nearest."""
    budgets = sorted({cell.epochs for cell in plan.cells})
    full = budgets[-1]
    half, early = (min(budgets, key=lambda e: abs(e - aim)) for aim in (full / 2, plan.request.settings.switch_epoch))
    titles = {"imagenet100": "ImageNet-100", "stl10": "STL-10", "imagenette": "Imagenette"}
    present = [name for name in titles if name in plan.datasets and plan.datasets[name].source.kind == name]

    def exhibit(number: str, form: str, title: str, rows: Iterable[Row], *results: str) -> Exhibit:
        folder = "tables" if number.startswith("table") else "figures"
        return _of_cells(plan, f"{folder}/{number}", form, title, [row for row in rows if row[0] in present], results)

    def styled(number: str, title: str, dataset: str, methods: Iterable[str], epochs: int | None = None) -> Exhibit:
        rows = [(dataset, method, epochs or (half if "+" in method else full)) for method in methods]
        return exhibit(number, "original_and_styled", title, rows, "linear", "style")

    def grid(*datasets: str) -> list[Row]:
        return [(dataset, method, epochs) for dataset in datasets for method in PAPER_METHODS for epochs in budgets]

    def longest(*methods: str) -> list[Row]:
        return [("imagenet100", method, full) for method in methods]

    for number, dataset in ((1, "imagenet100"), (2, "stl10")):
        yield styled(f"table{number}", f"Accuracy on original and styled {titles[dataset]}", dataset, PAPER_METHODS)
    for number, (dataset, title) in enumerate(titles.items(), 3):
        yield exhibit(f"table{number}", "by_budget", f"Linear top-1 accuracy on {title}", grid(dataset), "linear")
    yield styled("table6", "Loss terms, on STL-10", "stl10", ("shapeproto", "spcl"), early)
    orders = ("moco", "moco+spcl", "spcl+moco", "pcl", "pcl+spcl", "spcl+pcl")
    yield styled("table7", "Order of methods, on STL-10", "stl10", orders)
    yield exhibit("figure2", "by_epochs", "Linear accuracy against pretraining epochs", grid(*titles), "linear")
    styled_sets = [name for name in present if name != "imagenette"]
    yield _of_data(plan, "figures/figure3", "styles", "Styled test images", styled_sets, "styles")
    mapped = longest("moco", "pcl", "spcl")
    yield exhibit("figure4", "original_maps", "Sensitivity maps of original images", mapped, "smoothgrad")
    yield exhibit("figure5", "styled_maps", "Sensitivity maps of one image in each style", mapped, "smoothgrad")
    yield exhibit("figure6", "photograph_ami", "AMI of photograph clusters", longest("pcl", "spcl+pcl"), "ami")
    yield exhibit("figure7", "silhouette_ami", "AMI of silhouette clusters", longest("spcl"), "ami")
