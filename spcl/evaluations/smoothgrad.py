"""Draw sensitivity maps of a few held-out images, as they are and in each style."""

from spcl.config.groups import SHOWN_IMAGE_KEYS
from spcl.evaluations.base import Evaluation, Inputs
from spcl.evaluations.shown import Shown
from spcl.evaluations.style import Style
from spcl.jobs.data_jobs import DataJobs
from spcl.jobs.network import Network
from spcl.store.jobs import Job


class Smoothgrad(Evaluation):
    settings = (*SHOWN_IMAGE_KEYS, "smoothgrad_samples", "smoothgrad_noise")
    by_default = True
    shown = (
        Shown(
            "figures/smoothgrad",
            "SmoothGrad maps",
            form="spcl.report.maps:maps",
            longest_only=True,
            first_seed_only=True,
        ),
    )

    def inputs(self, network: Network) -> Inputs:
        return Style().inputs(network) | {"val": network.views("val")}

    def pictures(self, data: DataJobs) -> dict[str, Job]:
        return Style().pictures(data)

    def passes(self, network: Network) -> float:
        settings = network.settings
        maps = (len(settings.smoothgrad_images) or settings.smoothgrad_count) * (1 + len(network.data.paintings))
        return 3 * maps * settings.smoothgrad_samples  # a backward pass counts two
