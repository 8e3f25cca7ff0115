"""Score the linear classifier on cue conflicts, and with one cue kept or removed."""

from collections.abc import Sequence
from dataclasses import replace

from spcl.evaluations.base import Inputs
from spcl.evaluations.measures import BIAS, BY_SHAPE, Measured, Prediction, accuracies, conflicts, for_each
from spcl.evaluations.shown import CONFLICT_COLUMNS, SHAPE, Details, Headline, Shown
from spcl.evaluations.stimuli import Stimuli
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.network import Network
from spcl.store.jobs import Job

CONFLICT = "conflict"
# The versions of an image that `cues` scores, with the report's name for each.
CUES = {
    "original": "Original",
    "grey": "Greyscale",
    "smoothed": "Texture smoothed",
    "edges": "Edges alone",
    "silhouette": "Silhouette alone",
    "shuffled": "Patches shuffled",
    "swapped": "Background swapped",
    "removed": "Object removed",
    CONFLICT: "Cue conflict",
}
COLUMNS = CONFLICT_COLUMNS | {title: f"top1_{cue}" for cue, title in CUES.items() if cue != CONFLICT}
COLUMNS |= {"Images": "count_images", "For other cues": "count_profiled"}


class Cues(Stimuli):
    by_default = True
    order = 5
    headlines = (
        Headline(
            "By shape",
            "share of cue conflicts answered by shape",
            BY_SHAPE,
            SHAPE,
            rank=1,
            bias=Headline("Shape bias", "shape bias", BIAS),
        ),
    )
    shown = (
        Shown("tables/cues", "Shape bias, and top-1 accuracy on each cue, in percent", COLUMNS),
        Shown("figures/cues", "Cue profiles", form="spcl.report.cues:profiles", longest_only=True),
        Shown("figures/cue_samples", "The cues", form="spcl.report.cues:samples", pictures="cues"),
    )

    def packs(self, network: Network) -> Inputs:
        return {"cues": plan_cues(network.data)}

    def pictures(self, data: DataJobs) -> dict[str, Job]:
        return {"cues": plan_cues(data)}

    def passes(self, network: Network) -> float:
        return _count_images(network.data)

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        profile = for_each("cue", (row for row in rows if row["cue"] != CONFLICT), lambda own: accuracies(own, [1]))
        return profile | conflicts([row for row in rows if row["cue"] == CONFLICT])

    def counts(self, details: Details) -> dict[str, int]:
        images, profiled = details["images"], details.get("profiled", details["images"])
        return {"images": images} if profiled == images else {"images": images, "profiled": profiled}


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
