"""What every evaluation has in common. An evaluation is a subclass of `Evaluation`, in a module of its own."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any, ClassVar

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.config.stages import EVALUATIONS
from spcl.datasets.test_sets import HELD_OUT
from spcl.evaluations.measures import UNLEAKED, Measured, Prediction, accuracies, group, is_true
from spcl.evaluations.shown import PROBES, Details, Headline, Shown
from spcl.jobs import costs
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.network import Network
from spcl.outputs.results import Result, settings_of
from spcl.store.jobs import Cost, Job

Inputs = dict[str, Job]  # by the role under which a script finds each in `task.inputs`
# The other inputs of a job decide these, so they are no part of its key.
DERIVED_ROLES = ("index", "train_features", "val_features")


class Evaluation:
    """By default it scores a frozen network on a labelled data set. Override what differs."""

    settings: ClassVar[tuple[str, ...]] = ()  # all that its script may read, besides those of the scoring view
    by_default: ClassVar[bool] = False  # whether `spcl evaluate images=FOLDER` runs it when `evaluations=` is not given
    order: ClassVar[int] = 7  # on the page, and in `spcl evaluate`, which prints the quickest scores first
    needs_masks: ClassVar[bool] = False  # of both splits, whole
    is_optional: ClassVar[bool] = True  # whether a study leaves it out in silence where it does not apply

    headlines: ClassVar[tuple[Headline, ...]] = ()  # without any, the terminal shows its first table
    shown: ClassVar[tuple[Shown, ...]] = ()  # the main one first. Default: a table of all its metrics, and its pictures
    derived: ClassVar[tuple[str, ...]] = ()  # module:function, from the table of scores and a row to more scores
    classifier: ClassVar[str] = ""  # what answers, where that is neither the linear probe nor the model's own head
    people: ClassVar[Mapping[str, str]] = {}  # what people get, by metric, as its tables show it
    signed: ClassVar[tuple[str, ...]] = ()  # metrics that are differences
    fractions: ClassVar[tuple[str, ...]] = ()  # prefixes of the metrics that are not in percent
    shows_errors: ClassVar[bool] = False  # whether the report shows its classes and confusions. See `answers_by_set`
    opens_the_page: ClassVar[bool] = False  # whether its figure takes the place of the main scores'

    @cached_property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def inputs(self, network: Network) -> Inputs:
        """The jobs that it reads, besides the network's weights, which have the role "encoder"."""
        raise NotImplementedError

    def why_not(self, network: Network) -> str | None:
        """Why this network cannot have it, or None if it can."""
        if network.dataset is None:
            return "it needs labelled images, which images=FOLDER gives"
        return None if network.probe_classes else "the images have no labels"

    def is_asked_for(self, network: Network) -> bool:
        """Whether a setting asks for it, even if `evaluations=` does not."""
        return False

    def is_usual(self, network: Network) -> bool:
        """Whether any command adds it when `evaluations=` is not given, for a network that it applies to."""
        return False

    def fingerprint(self, settings: Settings, remember: bool) -> dict[str, Any]:
        """What identifies the user's files that it reads. A plan finds this once, and it is then in `folders`."""
        return {}

    def notes(self, network: Network) -> list[str]:
        """What a user might not expect of it."""
        return []

    def pictures(self, data: DataJobs) -> dict[str, Job]:
        """The jobs whose results show its images in the report, by name."""
        return {}

    def key_settings(self, network: Network) -> dict[str, Any]:
        chosen = network.settings.pick(*self.settings, *VIEW_KEYS) | network.settings.pick_half_precision()
        return chosen | (network.dataset.source.name_reading if network.dataset else {})

    def passes(self, network: Network) -> float:
        """How many images it passes through the network. It only informs estimates of time."""
        return network.data.count("val")

    def cost(self, network: Network) -> Cost:
        passes = self.passes(network)
        return costs.passes_cost(network.settings, 1, round(passes), 1 + 1e-4 * passes)

    def plan(self, network: Network) -> Job:
        inputs = {"encoder": network.weights} | self.inputs(network)
        return Job(
            f"evaluate_{self.name}",
            network.label,
            self.key_settings(network),
            needs={role: job for role, job in inputs.items() if role not in DERIVED_ROLES},
            after={role: job for role, job in inputs.items() if role in DERIVED_ROLES},
            options=network.settings.pick("device"),
            cost=self.cost(network),
        )

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        """Its metrics, from a row for each image. Its script stores their values, and a report adds intervals."""
        return accuracies(rows)

    def measure_with_and_without_leaks(self, rows: Sequence[Prediction], details: Details) -> Measured:
        unleaked = [row for row in rows if not is_true(row.get("leaked"))]
        twins = self.measure(unleaked, details) if 0 < len(unleaked) < len(rows) else {}
        return self.measure(rows, details) | {UNLEAKED + metric: each for metric, each in twins.items()}

    def counts(self, details: Details) -> dict[str, int]:
        """Numbers of images, which its tables can show as `count_<name>`."""
        return {}

    def answered_by(self, result: Result, metric: str) -> str:
        """The classifier behind a score."""
        probes = (PROBES[each["probe"]] for each in settings_of([result], "evaluate_linear"))
        return self.classifier or next(probes, self.name)

    def choices(self, details: Details, metric: str) -> str:
        """What the model chose its answers among, where that is not the data set's classes."""
        return ""

    def basis(self, details: Details, metric: str) -> Any:
        """Two scores compare only if this is equal: they had the same images, and the same choice of answers."""
        return self.choices(details, metric)

    def footnotes(self, result: Result) -> Iterable[str]:
        """Under its main table."""
        return ()

    def headlines_of(self, details: Details) -> list[Headline]:
        """Each of `headlines`, followed by its shape bias."""
        found = []
        for each in self.headlines:
            bias = each.bias and replace(each.bias, evaluation=self.name)
            found += [replace(each, evaluation=self.name, bias=bias), bias]
        return list(filter(None, found))

    @property
    def items(self) -> tuple[Shown, ...]:
        """`shown`, or else the default table and pictures."""
        title = (sys.modules[type(self).__module__].__doc__ or self.name).splitlines()[0].rstrip(".")
        form = "spcl.report.pictures:samples"
        pictures = Shown(f"figures/{self.name}", "Some of its images", form=form, pictures=self.name)
        return self.shown or (Shown(f"tables/{self.name}", title), pictures)


@cache
def find_evaluation(name: str) -> Evaluation:
    """The subclass of `Evaluation` in the module of that name."""
    module = import_module(f"spcl.evaluations.{name}")
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Evaluation))
    return next(each for each in classes if each.__module__ == module.__name__)()


def all_evaluations() -> list[Evaluation]:
    return [find_evaluation(name) for name in EVALUATIONS]


def showing_errors() -> list[str]:
    """Of the evaluations that answer one set of images, the report shows the errors of the first."""
    return [each.name for each in sorted(all_evaluations(), key=lambda each: each.order) if each.shows_errors]


def answers_by_set(rows: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    """The rows that have a `label` and a `prediction`. Those with no `set` are of the held-out images."""
    return group((row.get("set", HELD_OUT), row) for row in rows if row.get("prediction"))
