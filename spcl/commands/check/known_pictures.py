"""Whether a model that loads also works, on a photograph whose answer is known: scikit-learn's orange dahlia."""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_sample_image

from spcl.config.backends import ADAIN_SIDE
from spcl.errors import UserError
from spcl.silhouettes.backends import load_backend
from spcl.styles.adain import AdaIN
from spcl.styles.views import painting_view

LEAST_OVERLAP, LEAST_CORRELATION = 0.7, 0.7


def check_silhouettes(backend: str, weights: Path, device: torch.device) -> str:
    """The flower is the part of the picture that is clearly redder than it is blue."""
    picture = load_sample_image("flower.jpg")
    flower = picture[..., 0].astype(int) - picture[..., 2] > 40
    found = load_backend(backend, weights, device)([picture])[0] > 127
    overlap = (found & flower).sum() / (found | flower).sum()
    if overlap < LEAST_OVERLAP:
        raise UserError(
            f"{backend} loads, but its mask of a flower has an IoU of {overlap:.2f} with the flower. Fetch its weights "
            "again, or choose other silhouettes=, or give masks=."
        )
    return f"finds a flower, with an IoU of {overlap:.2f}"


def check_adain(weights: Path, device: torch.device) -> str:
    """In its own style, a picture should come back much as it was."""
    picture = painting_view(load_sample_image("flower.jpg"), ADAIN_SIDE, device)
    with torch.no_grad():
        painted = AdaIN(weights, picture).transfer(picture)
    correlation = np.corrcoef(picture.flatten().cpu(), painted.flatten().cpu())[0, 1]
    if not correlation >= LEAST_CORRELATION:
        raise UserError(
            f"AdaIN loads, but a picture repainted in its own style has a correlation of {correlation:.2f} with "
            "itself. Fetch its weights again, or set style_transfer=gram."
        )
    return f"gives a picture back in its own style, with a correlation of {correlation:.2f}"
