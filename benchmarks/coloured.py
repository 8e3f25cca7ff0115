"""Make photographs whose classes differ in colour and texture, and not in shape.

    python -m benchmarks.coloured imagenette imagenette-masks coloured

Each object is repainted as one of five classes, drawn at random, so its outline says nothing of its class.
As with flowers, neighbouring classes' hues overlap, and two classes differ in texture alone.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.colors import hsv_to_rgb
from PIL import Image
from scipy.ndimage import gaussian_filter

COUNTS = {"train": 3000, "val": 1500}
HUE_SPREAD, SATURATION_SPREAD, TEXTURE_DEPTH = 0.03, 0.15, 0.12


class Paint(NamedTuple):
    hue: float
    saturation: float
    grain: float  # σ of the texture, as a share of the image's shorter side


PAINTS = {
    "pale": Paint(0.14, 0.2, 0.02),
    "yellow-fine": Paint(0.14, 0.75, 0.01),
    "yellow-coarse": Paint(0.14, 0.75, 0.05),
    "red": Paint(0.02, 0.75, 0.03),
    "pink": Paint(0.93, 0.6, 0.02),
}


def repaint(photograph: Image.Image, mask: Image.Image, paint: Paint, rng: np.random.Generator) -> Image.Image:
    noise = gaussian_filter(rng.normal(size=photograph.size[::-1]), paint.grain * min(photograph.size))
    shading = np.asarray(photograph.convert("L")) / 255
    value = 0.5 + 0.4 * shading + TEXTURE_DEPTH * (noise - noise.mean()) / noise.std()
    hue, saturation = rng.normal(paint.hue, HUE_SPREAD) % 1, rng.normal(paint.saturation, SATURATION_SPREAD)
    painted = hsv_to_rgb(np.stack(np.broadcast_arrays(hue, saturation, value), axis=2).clip(0, 1))
    return Image.composite(Image.fromarray((255 * painted).round().astype(np.uint8)), photograph, mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("images", "masks", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    for split, count in COUNTS.items():
        paths = sorted(path.relative_to(arguments.images) for path in (arguments.images / split).glob("*/*"))
        for number, row in enumerate(rng.permutation(len(paths))[:count]):
            name = list(PAINTS)[number % len(PAINTS)]
            photograph = Image.open(arguments.images / paths[row]).convert("RGB")
            mask = Image.open((arguments.masks / paths[row]).with_suffix(".png")).convert("L").resize(photograph.size)
            pictures = {"": repaint(photograph, mask, PAINTS[name], rng), "-masks": mask}
            for ending, picture in pictures.items():
                folder = Path(f"{arguments.out}{ending}", split, name)
                folder.mkdir(parents=True, exist_ok=True)
                picture.save(folder / f"{number}.png", compress_level=1)


if __name__ == "__main__":
    main()
