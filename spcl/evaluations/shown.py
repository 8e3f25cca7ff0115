"""What an evaluation declares for the report: its headlines, its tables and figures, and who answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from spcl.evaluations.measures import BIAS, BY_SHAPE, BY_TEXTURE, CHANCE

Details = Mapping[str, Any]  # what a script returned beside its metrics
ACCURACY, SHAPE = "accuracy", "shape"  # the questions that several headlines answer
PROBES = {"logistic": "logistic probe", "sgd": "SGD probe", "head": "trained head"}  # by the setting `probe`
MINUS = " minus "  # between the classifiers of a difference's two sides
# The shape bias, and the three columns that are needed to interpret it.
CONFLICT_COLUMNS = {"By shape": BY_SHAPE, "By texture": BY_TEXTURE, "By chance": CHANCE, "Shape bias": BIAS}


@dataclass(frozen=True)
class Headline:
    """A score for the terminal's table and for the findings."""

    title: str  # of a column
    phrase: str  # in a sentence
    metric: str = "top1"
    question: str = ""  # of the headlines that answer one question, only that of the lowest `rank` has a finding
    rank: int = 0
    is_outside: bool = False  # whether its images are not the data set's, so that no setting may be chosen by it
    bias: "Headline | None" = None  # the shape bias on the same cue conflicts
    references: str = ""  # module:function, which draws published values on a figure's axes
    evaluation: str = ""  # `Evaluation.headlines_of` fills it in

    @property
    def column(self) -> tuple[str, str]:
        return self.evaluation, self.metric


class Shown(NamedTuple):
    """A table or a figure. Evaluations that name the same table share it, and each adds its columns."""

    name: str  # its path in the study's folder, without the suffix
    title: str
    columns: Mapping[str, str] | Callable[[Details], Mapping[str, str]] | None = None  # metrics by title. Default: all
    form: str = "spcl.report.table:declared_table"  # what makes it, from (scores, item, rows)
    longest_only: bool = False  # whether it shows only each method's longest budget
    first_seed_only: bool = False
    beside: tuple[str, ...] = ()  # other results that it reads, where a cell has them
    pictures: str = ""  # the name in `Evaluation.pictures` that it shows, in place of scores


def accuracy_table(columns: Mapping[str, str]) -> Shown:
    return Shown("tables/accuracy", "Accuracy on held-out images, in percent", columns, "spcl.report.paper:accuracy")


def is_probe(classifier: str) -> bool:
    return "probe" in classifier


def in_words(classifier: str) -> str:
    """A difference may have two, as in "own head minus logistic probe"."""
    sides = classifier.split(MINUS)
    return MINUS.join(f"its {side}" if side == "own head" else f"the {side}" for side in sides)
