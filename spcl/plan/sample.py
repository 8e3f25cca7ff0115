"""How many of a data set's images its scores rest on.

Images are in the order of their pixels' digests, so the first ones are a random sample that never changes.
"""

from dataclasses import dataclass

from spcl.config.settings import ALL, Settings
from spcl.datasets.base import Source

SAMPLING_KEYS = ("sample", "cue_images")
TRAINING_IMAGES_A_CLASS, LEAST_PROFILED = 100, 100


@dataclass(frozen=True)
class Sample:
    """Each is None where that is all of the images."""

    val: int | None = None
    train: int | None = None  # whose features the probe is fitted on, and kNN searches
    altered: int | None = None  # of `val`: repainted in each style, or made into cues
    profiled: int | None = None  # of those: scored on every cue, and not only on the conflict

    @classmethod
    def of(cls, source: Source, settings: Settings) -> "Sample":
        if settings.sample == ALL or not source.labelled:
            return cls()
        val = settings.sample
        train = max(val, TRAINING_IMAGES_A_CLASS * len(source.classes))
        altered = min(val, max(val // 2, settings.cue_images))
        profiled = max(LEAST_PROFILED, val // 5) if settings.cue_images == Settings.cue_images else settings.cue_images
        cues = min(settings.cue_images, altered, source.val_images)
        limits = (
            (val, source.val_images),
            (train, source.pretraining_images),
            (altered, source.val_images),
            (profiled, cues),
        )
        return cls(*(limit if limit < images else None for limit, images in limits))

    @property
    def description(self) -> str:
        parts = [f"{self.val:,} held-out images"] if self.val else []
        parts += [f"{self.altered:,} for any styles and cue conflicts"] if self.altered else []
        parts += [f"{self.profiled:,} for any other cues"] if self.profiled else []
        parts += [f"the features of about {self.train:,} training images"] if self.train else []
        return f"scored on a fixed sample ({', '.join(parts)})" if parts else ""
