"""A plan is a list of rows. A row is one network, trained or imported, and the evaluations that it gets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from spcl.config.settings import Settings
from spcl.config.stages import EVALUATIONS
from spcl.datasets.cgn import fingerprint_cgn
from spcl.errors import UserError
from spcl.evaluations.base import Evaluation, all_evaluations, find_evaluation
from spcl.jobs.network import Network
from spcl.outputs.cells import TRAINING
from spcl.store.jobs import Job, upstream


@dataclass(frozen=True)
class PlanRow:
    folder: str  # of its results, within the plan's folder
    network: Network
    names: Sequence[str]  # of its results: evaluations, and perhaps TRAINING

    @cached_property
    def results(self) -> dict[str, Job]:
        return {name: plan_result(self.network, name) for name in self.names}

    @property
    def evaluations(self) -> list[Evaluation]:
        return [find_evaluation(name) for name in self.names if name != TRAINING]

    @property
    def pictures(self) -> dict[str, Job]:
        """Of the images that it is scored on, by path."""
        if not (data := self.network.dataset):
            return {}
        return data.by_path({name: job for each in self.evaluations for name, job in each.pictures(data).items()})

    @property
    def training_pictures(self) -> dict[str, Job]:
        """Of the data set, and of what the network's phases train on, by path."""
        data, shows_masks = self.network.data, any(each.needs_masks for each in self.evaluations)
        return data.by_path({"images": data.overview} | data.training_pictures(self.network.phases, shows_masks))


class Plan:
    """The job behind each file of a folder of results. A study, a comparison and a fine-tuning differ in their rows."""

    folder: Path
    settings: Settings
    rows: list[PlanRow]
    pictures: dict[str, Job]  # the results that describe a data set, by path

    @property
    def store(self) -> Path:
        return self.settings.store

    @cached_property
    def results(self) -> dict[str, Job]:
        """By path within the folder."""
        scores = {f"{row.folder}/{name}.json": job for row in self.rows for name, job in row.results.items()}
        return scores | self.pictures

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """Every job behind `results`, by key, inputs first."""
        return upstream(self.results.values())

    def notes(self) -> Iterator[str]:
        """What a user might not expect of this plan."""
        yield from dict.fromkeys(
            note for row in self.rows for evaluation in row.evaluations for note in evaluation.notes(row.network)
        )


def plan_result(network: Network, name: str) -> Job:
    return network.weights if name == TRAINING else find_evaluation(name).plan(network)


def why_not(network: Network, name: str) -> str | None:
    """Why a network cannot have this result, or None if it can."""
    if name in EVALUATIONS:
        return find_evaluation(name).why_not(network)
    return None if name == TRAINING else "there is no such evaluation"


def choose_evaluations(network: Network, listed: Iterable[str], is_default: bool) -> list[str]:
    """Those `listed`, any that a setting asks for, and if the user listed none, the usual ones that apply."""
    names = list(listed)
    for each in all_evaluations():
        if each.is_asked_for(network) or (is_default and each.is_usual(network) and not each.why_not(network)):
            names.append(each.name)
    return list(dict.fromkeys(names))


def require_all(network: Network, names: Iterable[str], whose: str) -> None:
    for name in names:
        if reason := why_not(network, name):
            raise UserError(f"{whose} can have no {name} result: {reason}.")


def fingerprint_folders(settings: Settings, remember: bool) -> dict[str, Any]:
    """What identifies the folders that a plan reads besides its data sets."""
    found = {key: value for each in all_evaluations() for key, value in each.fingerprint(settings, remember).items()}
    if settings.counterfactuals:
        found["counterfactuals"] = fingerprint_cgn(settings.counterfactuals, settings.store / "digests", remember)
    return found
