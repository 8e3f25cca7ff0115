"""Draw docs/images/views.jpg, the README's picture: python -m tools.readme_picture

The photograph is the US Navy's portrait of Grace Hopper, which is in the public domain and ships with Matplotlib.
"""

from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from spcl.api import draw_images, load_retexture
from spcl.augment.composites import Cutout
from spcl.augment.cues import make_cues
from spcl.packs.drawing import draw_shape
from spcl.paths import ROOT
from spcl.silhouettes.backends import load_backend

SIDE = 224
SEEDS = torch.tensor([6, 2])
COLUMNS = ("Image", "Silhouette", "Drawn", "Retextured", "Smoothed", "Shuffled", "Cue conflict")
GROUPS = {"What spcl starts from": 1, "Views that teach shape": 3, "Views that test it": 5.5}  # at these columns


def portrait() -> Cutout:
    with Image.open(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))) as photograph:
        image = np.array(ImageOps.fit(photograph, (SIDE, SIDE), centering=(0.5, 0)))
    weights = Path(hf_hub_download("facebook/dinov2-small", "model.safetensors")).parent
    return Cutout(image, load_backend("dinov2", weights, torch.device("cpu"))([image])[0])


def main() -> None:
    rng = np.random.default_rng(3)
    star = Cutout(*draw_shape("star", SIDE, rng))
    rings = Cutout(*draw_shape("square", SIDE, np.random.default_rng(4)))  # the conflicts' texture
    shown = [portrait(), star]
    images = torch.from_numpy(np.stack([each.image for each in shown])).permute(0, 3, 1, 2) / 255
    masks = torch.from_numpy(np.stack([each.mask for each in shown]))[:, None] / 255
    drawn = draw_images(images, masks, SEEDS).permute(0, 2, 3, 1)
    retextured = load_retexture()(images, seeds=SEEDS).permute(0, 2, 3, 1)

    figure = Figure((10.5, 3.6), dpi=130)
    axes = figure.subplots(2, len(COLUMNS), subplot_kw={"xticks": [], "yticks": []})
    figure.subplots_adjust(left=0.004, right=0.996, bottom=0.01, top=0.83, wspace=0.04, hspace=0.04)
    for row, own in enumerate(shown):
        cues = make_cues(own, rings, rings, rng)
        tests = [cues[name] for name in ("smoothed", "shuffled", "conflict")]
        for place, picture in zip(axes[row], [own.image, own.mask, drawn[row], retextured[row], *tests], strict=True):
            place.imshow(picture, cmap="gray")
    for place, title in zip(axes[0], COLUMNS, strict=True):
        place.set_title(title, size=11)
    for title, column in GROUPS.items():
        figure.text(column / len(COLUMNS), 0.93, title, ha="center", size=12, weight="bold")
    figure.savefig(ROOT / "docs" / "images" / "views.jpg", pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
