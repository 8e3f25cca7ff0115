"""Score the linear classifier on the held-out images, repainted in the style of each painting."""

from collections.abc import Sequence
from dataclasses import replace

from spcl.config.backends import STYLE_BACKENDS
from spcl.config.groups import SHOWN_IMAGE_KEYS
from spcl.datasets.paintings import STYLE_ROLE
from spcl.digests import code_version
from spcl.evaluations.base import Inputs
from spcl.evaluations.measures import Measured, Prediction, accuracies, for_each
from spcl.evaluations.shown import SHAPE, Details, Headline, Shown, accuracy_table
from spcl.evaluations.stimuli import Stimuli
from spcl.jobs import costs
from spcl.jobs.data_jobs import DataJobs, plan_weights
from spcl.jobs.network import Network
from spcl.store.downloads import plan_download
from spcl.store.jobs import Job

IMAGES_TO_FIT_A_STYLE = 1000
COLUMNS = {"Style top-1": "top1", "Style top-5": "top5", "Style ÷ linear": "share_of_linear_top1"}


class Style(Stimuli):
    by_default = True
    order = 6
    headlines = (Headline("Style top-1", "top-1 on repainted images", question=SHAPE, rank=2),)
    shown = (
        accuracy_table(COLUMNS),
        Shown(
            "tables/styles",
            "Top-1 accuracy in each style",
            lambda details: {name: f"top1_{name}" for name in details.get("styles", ())} | {"Mean": "top1"},
        ),
        Shown("figures/styles", "Styled test images", form="spcl.report.pictures:styles", pictures="styles"),
    )
    derived = ("spcl.report.paper:shares_of_linear",)

    def packs(self, network: Network) -> Inputs:
        return plan_styles(network.data)

    def passes(self, network: Network) -> float:
        return len(network.data.paintings) * network.data.altered_images

    def pictures(self, data: DataJobs) -> dict[str, Job]:
        chosen = data.settings.pick(*SHOWN_IMAGE_KEYS)
        return {"styles": data.collect("styles", {"val": data.val, **plan_styles(data)}, chosen)}

    def measure(self, rows: Sequence[Prediction], details: Details) -> Measured:
        """Every style has the same images, so the accuracy over all rows is the mean over styles."""
        return accuracies(rows) | for_each("style", rows, accuracies)


def plan_styles(data: DataJobs) -> Inputs:
    """A styled copy of the held-out images for each painting, under the role `style:<name>`."""
    settings, side, needs = data.settings, data.square["image_size"], {"val": data.val}
    backend = STYLE_BACKENDS[settings.style_transfer]
    chosen = settings.pick("style_transfer", *backend.settings) | code_version(backend.code, backend.version)
    patch = [backend.largest_patch] if backend.largest_patch else []
    chosen |= {key: value for key, value in settings.pick(*patch).items() if value and value < side}
    if backend.needs_training_images:
        needs["train"] = data.views("train", data.square, IMAGES_TO_FIT_A_STYLE)
    needs |= plan_weights(backend.download(settings), backend.local_weights, settings)
    images = data.altered_images
    operations = 1.5e-3 * max(side, backend.least_side) ** 2 * (images + 10 * settings.gram_steps)
    cost = costs.network_cost(settings, operations, 1000, 3 * side**2 * images / 1e6)
    if backend.needs_training_images:  # it fits a small network, which takes far less than that bound
        seconds = settings.gram_steps * (0.03 + 1.5e-6 * side**2) + 3e-7 * side**2 * images
        cost = replace(cost, work=seconds, in_network=False)
    return {
        STYLE_ROLE + painting.name: Job(
            "stylise_images",
            f"{data.source.name}.{painting.name}",
            {**chosen, "painting": painting.identity},
            needs | ({"paintings": plan_download("paintings")} if "download" in painting.identity else {}),
            options={"painting_path": painting.path, "device": settings.device},
            cost=cost,
            off=patch,
        )
        for painting in data.paintings
    }
