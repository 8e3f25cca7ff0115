"""What every evaluation has in common. An evaluation is a subclass of `Evaluation`, in a module of its own."""

from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.config.stages import EVALUATIONS
from spcl.plan import costs
from spcl.plan.data_jobs import DataJobs
from spcl.plan.network import Network
from spcl.store.jobs import Cost, Job

Inputs = dict[str, Job]  # by the role under which a script finds each in `task.inputs`
# The other inputs of a job decide these, so they are no part of its key.
DERIVED_ROLES = ("index", "train_features", "val_features")


class Evaluation:
    """By default it scores a frozen network on a labelled data set. Override what differs."""

    settings: ClassVar[tuple[str, ...]] = ()  # all that its script may read, besides those of the scoring view
    by_default: ClassVar[bool] = False  # whether `spcl evaluate` runs it when `evaluations=` is not given
    turn: ClassVar[int] = 7  # in `spcl evaluate`, which prints the quickest scores first
    needs_masks: ClassVar[bool] = False  # of both splits, whole
    is_optional: ClassVar[bool] = True  # whether a study leaves it out in silence where it does not apply

    @property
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
        """Whether it joins the default evaluations, where it applies."""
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


@cache
def find_evaluation(name: str) -> Evaluation:
    """The subclass of `Evaluation` in the module of that name."""
    module = import_module(f"spcl.evaluations.{name}")
    classes = (each for each in vars(module).values() if isinstance(each, type) and issubclass(each, Evaluation))
    return next(each for each in classes if each.__module__ == module.__name__)()


def all_evaluations() -> list[Evaluation]:
    return [find_evaluation(name) for name in EVALUATIONS]
