"""Score the linear classifier on cue conflicts, and with one cue kept or removed."""

from dataclasses import replace

from spcl.config.evaluations import CUES
from spcl.evaluations.base import Inputs
from spcl.evaluations.stimuli import Stimuli
from spcl.plan.data_jobs import DataJobs
from spcl.plan.network import Network
from spcl.store.jobs import Job


class Cues(Stimuli):
    by_default = True
    turn = 5

    def packs(self, network: Network) -> Inputs:
        return {"cues": plan_cues(network.data)}

    def pictures(self, data: DataJobs) -> dict[str, Job]:
        return {"cues": plan_cues(data)}

    def passes(self, network: Network) -> float:
        return _count_images(network.data)


def plan_cues(data: DataJobs) -> Job:
    settings, pixels = data.settings, data.settings.image_size**2
    chosen = settings.pick("image_size", "cue_images")
    if data.sample.profiled:
        chosen["profiled_images"] = data.sample.profiled
    seconds = _count_conflicts(data) * 2e-6 * pixels
    cost = replace(data.val.cost, disk_mb=_count_images(data) * 3 * pixels / 1e6, work=seconds)
    return Job("make_cues", data.source.name, chosen, {"val": data.val, "masks": data.val_masks}, cost=cost)


def _count_conflicts(data: DataJobs) -> int:
    return min(data.settings.cue_images, data.altered_images)


def _count_images(data: DataJobs) -> int:
    return _count_conflicts(data) + (len(CUES) - 1) * (data.sample.profiled or _count_conflicts(data))
