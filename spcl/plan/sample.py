"""How many of a data set's images its scores rest on.

Images are in the order of their pixels' digests, so the first ones are a random sample that never changes.
"""

from dataclasses import dataclass

from spcl.config.settings import ALL, Settings
from spcl.datasets.base import Source

SAMPLING_KEYS = ("sample", "cue_images")
TRAINING_IMAGES_A_CLASS = 100


@dataclass(frozen=True)
class Sample:
    """Each is None where that is all of the images."""

    val: int | None = None
    train: int | None = None  # whose features the probe is fitted on, and kNN searches
    altered: int | None = None  # of `val`: repainted in each style, or made into cues

    @classmethod
    def of(cls, source: Source, settings: Settings) -> "Sample":
        if settings.sample == ALL or not source.labelled:
            return cls()
        val = settings.sample
        train = max(val, TRAINING_IMAGES_A_CLASS * len(source.classes))
        altered = min(val, max(val // 2, settings.cue_images))
        limits = zip(
            (val, train, altered), (source.val_images, source.pretraining_images, source.val_images), strict=True
        )
        return cls(*(limit if limit < images else None for limit, images in limits))

    @property
    def description(self) -> str:
        parts = [f"{self.val:,} held-out images"] if self.val else []
        parts += [f"{self.altered:,} held-out images for any styles and cues"] if self.altered else []
        parts += [f"the features of about {self.train:,} training images"] if self.train else []
        return f"scored on a fixed sample ({', '.join(parts)})" if parts else ""
