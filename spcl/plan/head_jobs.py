"""The evaluations that a model can answer by its own head, and that need no labelled training images if it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from spcl.config.groups import VIEW_KEYS
from spcl.config.settings import Settings
from spcl.datasets.categories import unanswerable, why_not_ood
from spcl.datasets.test_sets import HELD_OUT, TEST_ROLE, TestSet
from spcl.errors import UserError, some
from spcl.plan import costs
from spcl.plan.data_jobs import OOD_IMAGES, DataJobs, plan_ood, plan_texture_features
from spcl.plan.evaluation_jobs import EvaluationJobs
from spcl.store.jobs import Cost, Job

DIAL_PASSES, DIAL_IMAGES = 10, 2500  # at most, for the cost


@dataclass(frozen=True)
class HeadJobs:
    """All the evaluations of one network. Those that need a probe go to `EvaluationJobs`."""

    label: str
    encoder: Job
    classes: Sequence[str]  # of its own head
    data: DataJobs | None
    settings: Settings
    folders: Mapping[str, Any]
    seed: int = 0

    @property
    def takes_benchmark(self) -> bool:
        return why_not_ood(self.classes) is None

    @property
    def knows_held_out(self) -> bool:
        return bool(self._probe_classes) and not unanswerable(self._probe_classes, self.classes)

    @property
    def test_sets(self) -> list[TestSet]:
        return [TestSet(*each) for each in self.folders.get("test", ())]

    def plan(self, name: str) -> Job:
        if name == "test":
            return self._test()
        if name == "ood" and self.takes_benchmark:
            return self._job("ood", {"ood": plan_ood(self.settings, self.folders)}, OOD_IMAGES)
        return self._probed.plan(name)

    def dial(self, init: Job) -> Job:
        """`encoder` has the weights as they were trained. If it is `init` itself, the dial is blur."""
        assert self.data
        needs = {"images": self.data.images.train} | ({} if init.key == self.encoder.key else {"init": init})
        known = [each for each in self.test_sets if not unanswerable(each.classes, self.classes)]
        if known:
            needs[TEST_ROLE + known[0].name] = self._pack(known[0])
        if self.takes_benchmark and self.settings.ood:
            needs["ood"] = plan_ood(self.settings, self.folders)
        needs |= plan_texture_features(self.settings)
        return self._job("dial", needs, DIAL_PASSES * DIAL_IMAGES, {"index": self.data.images.index})

    @property
    def _probed(self) -> EvaluationJobs:
        assert self.data
        with_logits = self.knows_held_out and not self.data.keeps_views
        return EvaluationJobs(self.label, self.encoder, self.data, self.settings, self.seed, with_logits)

    @property
    def _probe_classes(self) -> list[str]:
        return self.data.source.classes if self.data else []

    def _test(self) -> Job:
        needs = {TEST_ROLE + each.name: self._pack(each) for each in self.test_sets}
        probed = [each for each in self.test_sets if unanswerable(each.classes, self.classes)]
        for each in probed:
            if unanswerable(each.classes, self._probe_classes):
                raise UserError(self._why_unanswered(each))
        images = sum(each.images for each in self.test_sets)
        if probed:
            needs["linear"] = self.plan("linear")
        if self.data and self.knows_held_out:
            needs[TEST_ROLE + HELD_OUT] = self.data.views("val", self.settings.pick(*VIEW_KEYS))
            images += self.data.sample.val or self.data.source.val_images
        if "images" in self.encoder.needs:  # to find copies of what it was trained on
            needs["images"] = self.encoder.needs["images"]
        reads_index = probed or self.knows_held_out or "images" in needs
        after = {"index": self.data.images.index} if self.data and reads_index else {}
        if self.data and self._probed.with_logits:
            after["val_features"] = self._probed.features("val")
        job = self._job("test", needs, images, after)
        return replace(job, settings={**job.settings, "probed": [each.name for each in probed]})

    def _why_unanswered(self, test: TestSet) -> str:
        missing = min((unanswerable(test.classes, each) for each in (self.classes, self._probe_classes)), key=len)
        return (
            f"test={test.folder} has the classes {some(missing)}, which neither the model's own head nor a probe on "
            "images= knows. Name all its folders by the head's classes (for ImageNet's, by WordNet id or by name), or "
            "all by the benchmark's 16 categories. Or give images=FOLDER with these classes, to fit a probe on."
        )

    def _pack(self, test: TestSet) -> Job:
        settings, side = self.settings, self.settings.image_size
        chosen = {"fingerprint": test.fingerprint, **settings.pick(*VIEW_KEYS, "skip_unreadable")}
        chosen["pixel_range"] = (self.data and self.data.source.pixel_range) or list(settings.pixel_range)
        cost = Cost.of_images(test.images, 3 * side**2, settings.threads)
        return Job("pack_test", f"{test.name}.{side}px", chosen, options={"folder": test.folder}, cost=cost)

    def _job(self, name: str, needs: dict[str, Job], images: int, after: Mapping[str, Job] = {}) -> Job:
        settings, needs = self.settings, {"encoder": self.encoder, **needs}
        cost = costs.passes_cost(settings, 1, images, 1 + 1e-4 * images)
        chosen = settings.pick(*VIEW_KEYS) | ({} if name == "dial" else settings.pick_half_precision())
        return Job(f"evaluate_{name}", self.label, chosen, needs, after, settings.pick("device"), cost)
