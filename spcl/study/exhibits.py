"""A study's tables, figures and page, and the results that each is made from."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from spcl.study.cells import TRAINING, Cell, data_result
from spcl.study.methods import UNTRAINED, baselines_of
from spcl.study.plan import Plan

VERSION = 3  # raise it when a code change alters what an exhibit shows
SUFFIXES = {"tables": ("csv", "md", "tex"), "figures": ("png", "pdf")}
PAPER_METHODS = ("spcl", "moco", "spcl+moco", "pcl", "spcl+pcl")
# The rows of the shape-augmentation paper's table, with their epochs.
AUGMENTATION_ROWS = {
    "supervised": 200,
    **{f"supervised-{suffix}": 245 for suffix in ("counterfactual", "background", "shapeaug")},
    **{name + suffix: 350 for name in ("supcon", "simclr") for suffix in ("", "-counterfactual", "-shapeaug")},
}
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


@dataclass(frozen=True)
class Contents:
    """What there is to show."""

    cells: Mapping[Cell, list[str]]  # the names of each one's results
    paths: Collection[str]  # of results, the data sets' among them

    def of_cells(self, name: str, form: str, title: str, rows: Iterable[Row], results: Collection[str]) -> Exhibit:
        rows = list(rows)
        wanted = set(rows)
        cells = [cell for cell in self.cells if cell[:3] in wanted]
        if form.endswith(("maps", "gallery")):  # these are of one network
            cells = [cell for cell in cells if cell.seed == min(other.seed for other in cells if other[:3] == cell[:3])]
        paths = [cell.result(result) for cell in cells for result in results if result in self.cells[cell]]
        return Exhibit(name, form, title, rows, paths)

    def of_all(self, name: str, form: str, title: str, *results: str, longest: bool = False) -> Exhibit:
        return self.of_cells(name, form, title, self.rows_with(*results, longest=longest), results)

    def of_data(self, name: str, form: str, title: str, *results: str, only: Iterable[str] | None = None) -> Exhibit:
        datasets = dict.fromkeys(cell.dataset for cell in self.cells) if only is None else only
        paths = [data_result(dataset, result) for dataset in datasets for result in results]
        return Exhibit(name, form, title, results=[path for path in paths if path in self.paths])

    def rows_with(self, *results: str, longest: bool = False) -> list[Row]:
        """In order of data set, method as the user listed them, and budget."""
        cells = [cell for cell, names in self.cells.items() if set(names) & set(results)]
        methods = list(dict.fromkeys(cell.method for cell in cells))
        rows = sorted({cell[:3] for cell in cells}, key=lambda row: (row[0], methods.index(row[1]), row[2]))
        return list({row[:2]: row for row in rows}.values()) if longest else rows


def plan_exhibits(plan: Plan) -> dict[str, Exhibit]:
    contents, preset = Contents(plan.cells, plan.results), plan.request.preset
    exhibits = [*exhibits_of_scores(contents), *_of_training(contents)]
    exhibits += _of_the_paper(plan, contents) if preset == "paper" else []
    exhibits += [_augmentation_table(contents)] if preset == "shape-augmentation" else []
    exhibits.append(Exhibit("report", "page", plan.request.study, results=list(plan.results)))
    return {exhibit.name: exhibit for exhibit in exhibits if exhibit.results}


def exhibits_of_scores(contents: Contents) -> Iterator[Exhibit]:
    """Those that any frozen network can have."""
    of_all, of_data = contents.of_all, contents.of_data
    yield of_all("tables/accuracy", "accuracy", "Accuracy on held-out images, in percent", *SCORES)
    yield of_all("tables/styles", "by_style", "Top-1 accuracy in each style", "style")
    yield of_all("tables/cues", "cues", "Shape bias, and top-1 accuracy on each cue, in percent", "cues")
    yield of_all("tables/fusion", "fusion", "Top-1 accuracy with the silhouette at hand", "fusion")
    benchmarked = contents.rows_with("ood")
    yield contents.of_cells("tables/ood", "ood", "The model-vs-human benchmark", benchmarked, ("ood", "linear"))
    yield of_all("tables/ood_sets", "ood_sets", "Top-1 accuracy on each set", "ood")
    yield of_all("tables/ood_conditions", "ood_conditions", "Each set and condition", "ood")
    yield of_all("figures/cues", "cue_profiles", "Cue profiles", "cues", longest=True)
    longest = contents.rows_with("ood", longest=True)
    yield contents.of_cells(
        "figures/shape_bias", "shape_bias", "Shape bias beside people's", longest, ("ood", "linear")
    )
    yield of_all("figures/smoothgrad", "maps", "SmoothGrad maps", "smoothgrad", longest=True)
    yield of_data("figures/styles", "styles", "Styled test images", "styles")
    yield of_data("figures/cue_samples", "cue_samples", "The cues", "cues")


def _of_training(contents: Contents) -> Iterator[Exhibit]:
    of_all, of_cells, of_data = contents.of_all, contents.of_cells, contents.of_data
    yield of_cells("tables/claims", "claims", "The paper's claims", contents.rows_with(*SCORES), ("linear", "style"))
    yield of_all("figures/accuracy_by_epochs", "by_epochs", "Accuracy against epochs", "linear")
    yield of_all("figures/accuracy_by_time", "by_time", "Accuracy against compute time", "linear")
    trained = [row for row in contents.rows_with(TRAINING, longest=True) if row[1] != UNTRAINED]
    yield of_cells("figures/training", "training", "Training", trained, [TRAINING])
    yield of_all("figures/ami", "ami", "Agreement of clusters with classes", "ami", longest=True)
    yield of_data("figures/silhouettes", "silhouettes", "Silhouettes", "silhouettes")
    yield of_data("figures/doubts", "doubts", "The most doubtful silhouettes", "doubts")
    yield of_data("figures/views", "views", "Shape-focused views", "views")
    yield of_data("figures/counterfactuals", "counterfactuals", "Counterfactuals", "counterfactual", "background")

    linear = contents.rows_with("linear")
    pairs = [(a, b) for a in linear for b in linear if a[0] == b[0] and b[1] in baselines_of(a[1]) and b[2] <= a[2]]
    compared = [row for row in linear if any(row in pair for pair in pairs)]
    yield of_cells(
        "tables/variants", "variants", "Each variant minus its baseline", compared, ("linear", "style", "cues")
    )

    yield of_all("tables/prototypes", "prototypes", "Shape prototypes", "prototypes")
    yield of_all("figures/stability", "stability", "Stability of the clusters", "prototypes", longest=True)
    for row in contents.rows_with("prototypes", longest=True):
        name, title = f"figures/prototypes_{row[0]}_{row[1]}", f"Prototypes of {row[1]} on {row[0]} at {row[2]} epochs"
        yield of_cells(name, "gallery", title, [row], ["prototypes"])


def _augmentation_table(contents: Contents) -> Exhibit:
    """Each of the paper's rows at its own budget, or in a shrunk study at the method's longest."""
    scored, rows = contents.rows_with("linear", "ood"), []
    for dataset in dict.fromkeys(row[0] for row in scored):
        for method, epochs in AUGMENTATION_ROWS.items():
            budgets = [row[2] for row in scored if row[:2] == (dataset, method)]
            rows.append((dataset, method, epochs if epochs in budgets else max(budgets, default=epochs)))
    title = "Top-1 accuracy on held-out and out-of-distribution images"
    return contents.of_cells("tables/shape_augmentation", "shape_augmentation", title, rows, ("linear", "ood"))


def _of_the_paper(plan: Plan, contents: Contents) -> Iterator[Exhibit]:
    """The paper's budgets are 400, half of that, and the switch epoch. A shrunk study takes its nearest."""
    budgets = sorted({cell.epochs for cell in plan.cells})
    full = budgets[-1]
    half, early = (min(budgets, key=lambda e: abs(e - aim)) for aim in (full / 2, plan.request.settings.switch_epoch))
    titles = {"imagenet100": "ImageNet-100", "stl10": "STL-10", "imagenette": "Imagenette"}
    present = [name for name in titles if name in plan.datasets and plan.datasets[name].source.kind == name]

    def exhibit(number: str, form: str, title: str, rows: Iterable[Row], *results: str) -> Exhibit:
        folder = "tables" if number.startswith("table") else "figures"
        return contents.of_cells(f"{folder}/{number}", form, title, [row for row in rows if row[0] in present], results)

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
    yield contents.of_data("figures/figure3", "styles", "Styled test images", "styles", only=styled_sets)
    mapped = longest("moco", "pcl", "spcl")
    yield exhibit("figure4", "original_maps", "Sensitivity maps of original images", mapped, "smoothgrad")
    yield exhibit("figure5", "styled_maps", "Sensitivity maps of one image in each style", mapped, "smoothgrad")
    yield exhibit("figure6", "photograph_ami", "AMI of photograph clusters", longest("pcl", "spcl+pcl"), "ami")
    yield exhibit("figure7", "silhouette_ami", "AMI of silhouette clusters", longest("spcl"), "ami")
