"""How many of a data set's images its scores rest on.

Images are in the order of their pixels' digests, so the first ones are a random sample that never changes.
"""

from dataclasses import dataclass, field

from spcl.config.settings import ALL, Settings
from spcl.datasets.base import Source

SAMPLING_KEYS = ("sample", "cue_images")
TRAINING_IMAGES_A_CLASS, LEAST_PROFILED = 100, 100
WAY_OUT = "sample=all takes every image, and for cues as many as cue_images."


@dataclass(frozen=True)
class Sample:
    """Each is None where that is all of the images."""

    val: int | None = None
    train: int | None = None  # whose features the probe is fitted on, and kNN searches
    altered: int | None = None  # of `val`: repainted in each style, or made into cues
    profiled: int | None = None  # of those: scored on every cue, and not only on the conflict
    conflicts: int = field(default=0, compare=False)  # at most

    @classmethod
    def of(cls, source: Source, settings: Settings) -> "Sample":
        if settings.sample == ALL or not source.labelled:
            return cls()
        val = settings.sample
        train = max(val, TRAINING_IMAGES_A_CLASS * len(source.classes))
        altered = min(val, max(val // 2, settings.cue_images))
        profiled = max(LEAST_PROFILED, val // 5) if settings.cue_images == Settings.cue_images else settings.cue_images
        cues = min(settings.cue_images, altered, source.val_images)
        return cls(
            _unless_all(val, source.val_images),
            _unless_all(train, source.pretraining_images),
            _unless_all(altered, source.val_images),
            _unless_all(profiled, cues),
            cues,
        )

    @property
    def description(self) -> str:
        if self == Sample():
            return ""
        parts = [f"{self.val:,} held-out images for accuracy" if self.val else "all held-out images for accuracy"]
        parts += [f"{self.altered:,} for any styles"] if self.altered else []
        parts += [f"{self.conflicts:,} for any cue conflicts and {self.profiled or self.conflicts:,} for other cues"]
        parts += [f"the features of about {self.train:,} training images"] if self.train else []
        return f"scored on a fixed sample ({', '.join(parts)})"


def _unless_all(limit: int, images: int) -> int | None:
    return limit if limit < images else None
