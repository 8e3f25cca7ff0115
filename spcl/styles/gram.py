"""Fit a `Painter` to one painting, by Gram-matrix and content losses.

The scheme is that of Johnson et al., "Perceptual losses for real-time style transfer and
super-resolution" (2016), with ResNet-18's features in place of VGG's.
docs/styles.md says how the constants were chosen.
"""

from collections.abc import Callable

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F

from spcl.errors import UserError
from spcl.files import replacing
from spcl.packs.packed import Pack, read_pack
from spcl.progress import progress
from spcl.store.tasks import Task
from spcl.styles.features import Features, digest_of_stem, load_features
from spcl.styles.painter import SEED, STROKE_SIDE, Brush, Painter, shrink
from spcl.styles.repaint import Stylist
from spcl.styles.views import central_squares, painting_view

BATCH_SIZE = 4
LEARNING_RATE = 1e-2
PAINTING_SCALE = 2  # the painting's side over the images', which sets the size of the strokes
# Against the texture and colour terms, which weigh 1. With these at 1 too, strokes bury the object.
CONTENT_WEIGHT = 2.0
LAYOUT_WEIGHT = 5.0

DETAIL_BATCH_SIZE = 2
DETAIL_PATCH = 96  # detail is local, so small patches are enough to fit it
STROKES_WEIGHT = 60.0  # against the detail's texture and content terms, which weigh 1. At 10 the strokes wash out.


def gram_matrix(maps: Tensor) -> Tensor:
    """The mean over positions of the product of each pair of channels: (B, C, H, W) to (B, C, C)."""
    flat = maps.flatten(2)
    return flat @ flat.mT / flat.shape[-1]


def texture(maps: Tensor) -> Tensor:
    """The Gram matrix of centred maps. Uncentred, the channels' means would outweigh the strokes."""
    return gram_matrix(maps - maps.mean((2, 3), keepdim=True))


def relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """Squared error as a share of `wanted`'s mean square, so one set of weights suits any features."""
    return (found - wanted).square().mean() / wanted.square().mean().clamp_min(1e-8)


def texture_error(layers: list[Tensor], grams: list[Tensor]) -> Tensor:
    return torch.stack([relative_error(texture(maps), gram) for maps, gram in zip(layers, grams, strict=True)]).sum()


def colour_moments(images: Tensor) -> Tensor:
    """(B, 4, 4): the means of the three colours and of their products, on a scale of -1 to 1."""
    return gram_matrix(torch.cat([2 * images - 1, torch.ones_like(images[:, :1])], dim=1))


def layout_error(painted: Tensor, images: Tensor) -> Tensor:
    """One minus the correlation of the two batches' brightness, averaged over images."""
    first, second = (F.avg_pool2d(batch.mean(1), 2).flatten(1) for batch in (painted, images))
    first, second = first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True)
    return 1 - F.cosine_similarity(first, second, eps=1e-4).mean()


def random_patch(images: Tensor, side: int, rng: np.random.Generator) -> Tensor:
    """The same square of each image, or the whole images if they are no larger than `side`."""
    if side >= images.shape[-1]:
        return images
    top, left = rng.integers(images.shape[-1] - side + 1, size=2).tolist()
    return images[..., top : top + side, left : left + side]


def minimise(loss: Callable[[np.ndarray], Tensor], brush: Brush, batches: np.ndarray, label: str) -> None:
    """Take one Adam step for each batch of row numbers."""
    optimiser = torch.optim.Adam(brush.parameters())
    for step, rows in enumerate(progress(batches, label)):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / len(batches)))
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()


def fit_strokes(
    painter: Painter, train: Pack, painting: np.ndarray, features: Features, steps: int, crop: int | None
) -> None:
    """Fit the broad brush to the painting's textures and colours, and to each image's content and layout."""
    device = painter.broad.leave.weight.device
    side = min(train.pixels.shape[-1], STROKE_SIDE)
    target = painting_view(painting, PAINTING_SCALE * side, device)
    grams = [texture(maps) for maps in features(target)]
    colours = colour_moments(target)
    rng = np.random.default_rng(SEED)

    def loss(rows: np.ndarray) -> Tensor:
        images = random_patch(shrink(central_squares(train, rows, device)), crop or side, rng)
        painted = painter.lay_strokes(images)
        layers = features(painted)
        style = texture_error(layers, grams)
        colour = (colour_moments(painted) - colours).square().sum((1, 2)).mean()
        content = relative_error(layers[1], features(images)[1])
        return style + colour + CONTENT_WEIGHT * content + LAYOUT_WEIGHT * layout_error(painted, images)

    minimise(loss, painter.broad, rng.integers(len(train), size=(steps, BATCH_SIZE)), "fitting the strokes")


def fit_detail(
    painter: Painter, train: Pack, painting: np.ndarray, features: Features, steps: int, crop: int | None
) -> None:
    """Fit the fine brush to the painting's fine textures, each patch's content and the strokes beneath."""
    device = painter.fine.leave.weight.device
    side = train.pixels.shape[-1]
    grams = [texture(maps) for maps in features(painting_view(painting, PAINTING_SCALE * side, device))]
    patch = min(crop or side, side // 2, DETAIL_PATCH)
    # Only what shows at the strokes' own resolution counts as a change to them.
    shrunken_patch = max(1, round(patch / (side / STROKE_SIDE)))
    rng = np.random.default_rng(SEED)

    def loss(rows: np.ndarray) -> Tensor:
        images = central_squares(train, rows, device)
        with torch.no_grad():
            strokes = painter.lay_strokes(images)
        strokes, images = random_patch(torch.stack([strokes, images]), patch, rng)
        painted = painter.add_detail(strokes, images)
        layers = features(painted)
        content = relative_error(layers[1], features(images)[1])
        change = F.adaptive_avg_pool2d(painted - strokes, shrunken_patch).square().mean()
        return texture_error(layers, grams) + content + STROKES_WEIGHT * change

    minimise(loss, painter.fine, rng.integers(len(train), size=(steps, DETAIL_BATCH_SIZE)), "fitting the detail")


def fit_painter(
    train: Pack, painting: np.ndarray, features: Features, steps: int, device: torch.device, crop: int | None = None
) -> Painter:
    """Fit a `Painter` to an (H, W, 3) uint8 painting, on images drawn from `train`.

    With `crop`, no patch that a brush is fitted on has a larger side. Patches are cut at the size the brush paints.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(SEED)
        painter = Painter().to(device)
    features = features.to(device)
    fit_strokes(painter, train, painting, features, steps, crop)
    if train.pixels.shape[-1] > STROKE_SIDE:
        fit_detail(painter, train, painting, features, steps, crop)
    if not all(weight.isfinite().all() for weight in painter.parameters()):
        raise UserError("Fitting the style gave non-finite weights. Use another painting or gram_features.")
    return painter


def load(task: Task, painting: np.ndarray, device: torch.device) -> Stylist:
    """Fit a painter, unless a killed attempt has left one."""
    features = load_features(task.inputs.get("weights"))
    loss_from = digest_of_stem(features) if "weights" in task.inputs else None
    path = task.out / "painter.safetensors"
    if not path.exists():
        train = read_pack(task.inputs["train"])
        fitted = fit_painter(train, painting, features, task.settings["gram_steps"], device, task.settings["gram_crop"])
        with replacing(path) as scratch:
            scratch.write_bytes(save(fitted.state_dict()))
    painter = Painter()
    try:
        painter.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete its folder and run again.") from error
    return Stylist(painter.to(device), loss_from)
