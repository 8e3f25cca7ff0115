"""A small network, fitted to one painting, that repaints an image in one pass.

The scheme is that of Johnson et al., "Perceptual losses for real-time style transfer and
super-resolution" (2016), with ResNet-18's features in place of VGG's. Large images take two brushes:
a broad one lays strokes on a shrunken copy, and a fine one sharpens them at full size.
docs/styles.md says how the constants were chosen.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F

from spcl.data.packed import Pack, read_pack
from spcl.errors import UserError
from spcl.files import replacing
from spcl.progress import progress
from spcl.store.tasks import Task
from spcl.styles.features import Features, digest_of_stem, imagenet_features, untrained_features
from spcl.styles.repaint import Stylist
from spcl.styles.views import central_squares, painting_view

SEED = 0
BATCH_SIZE = 4
LEARNING_RATE = 1e-2
PAINTING_SCALE = 2  # the painting's side over the images', which sets the size of the strokes
# Against the texture and colour terms, which weigh 1. With these at 1 too, strokes bury the object.
CONTENT_WEIGHT = 2.0
LAYOUT_WEIGHT = 5.0

STROKE_SIDE = 72  # larger images get their strokes at this side, so that a stroke covers the same share of each
DETAIL_BATCH_SIZE = 2
DETAIL_PATCH = 96  # detail is local, so small patches are enough to fit it
STROKES_WEIGHT = 60.0  # against the detail's texture and content terms, which weigh 1. At 10 the strokes wash out.


def normalised_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, padding_mode="reflect", bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(outputs, outputs))  # each image and channel by itself


def resize(images: Tensor, side: int) -> Tensor:
    """Square images at another side, antialiased and still in [0, 1]."""
    if images.shape[-1] == side:
        return images
    return F.interpolate(images, side, mode="bicubic", antialias=side < images.shape[-1]).clamp(0, 1)


def shrink(images: Tensor) -> Tensor:
    return resize(images, min(images.shape[-1], STROKE_SIDE))


class Brush(nn.Module):
    """Maps (B, inputs, H, W) to the logits of (B, 3, H, W) colours. Its marks have a fixed size in pixels."""

    def __init__(self, inputs: int, width: int, blocks: int, grainy: bool) -> None:
        super().__init__()
        wide = 2 * width
        self.enter = normalised_convolution(inputs, width)
        self.halve = normalised_convolution(width, wide, kernel=4, stride=2)  # an even kernel shifts nothing
        self.roughen = nn.Conv2d(4, wide, 3, padding=1, padding_mode="reflect", bias=False) if grainy else None
        self.blocks = nn.ModuleList(
            nn.Sequential(normalised_convolution(wide, wide), nn.ReLU(), normalised_convolution(wide, wide))
            for _ in range(blocks)
        )
        self.narrow = normalised_convolution(wide, width)
        self.leave = nn.Conv2d(width, 3, 3, padding=1, padding_mode="reflect")

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        fine = self.enter(F.pad(images, (0, width % 2, 0, height % 2), mode="replicate")).relu()
        coarse = self.halve(fine).relu()  # (B, wide, H/2, W/2)
        if self.roughen is not None:
            # Strokes need something to start from where an image is flat. All images get the same grain.
            grain = torch.randn(1, 4, *coarse.shape[-2:], generator=torch.Generator().manual_seed(SEED))
            coarse = coarse + self.roughen(grain.to(coarse.device))
        for block in self.blocks:
            coarse = coarse + block(coarse)
        strokes = F.interpolate(self.narrow(coarse).relu(), scale_factor=2, mode="bilinear")
        return self.leave(fine + strokes)[..., :height, :width]


class Painter(nn.Module):
    """Maps (B, 3, S, S) images in [0, 1] to repainted ones of the same shape and range."""

    def __init__(self) -> None:
        super().__init__()
        self.broad = Brush(3, width=16, blocks=2, grainy=True)
        self.fine = Brush(6, width=8, blocks=1, grainy=False)  # with grain it adds speckle, not edges
        for weight in self.fine.leave.parameters():
            nn.init.zeros_(weight)  # the fit starts from the strokes as they are

    def forward(self, images: Tensor) -> Tensor:
        strokes = self.lay_strokes(images)
        return self.add_detail(strokes, images) if images.shape[-1] > STROKE_SIDE else strokes

    def lay_strokes(self, images: Tensor) -> Tensor:
        """A painting of the images' size, made at no more than `STROKE_SIDE` and so blurred above it."""
        return resize(self.broad(shrink(images)).sigmoid(), images.shape[-1])

    def add_detail(self, strokes: Tensor, images: Tensor) -> Tensor:
        """Sharpen enlarged strokes, with the images' outlines and the painting's brushwork."""
        return (strokes.logit(eps=0.01) + self.fine(torch.cat([strokes, images], dim=1))).sigmoid()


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


class PaintingLoss:
    """How far repainted images are from the painting's textures and colours, and from their own content."""

    def __init__(self, features: Features, painting: Tensor) -> None:
        self.features = features
        self.grams = [texture(maps) for maps in features(painting)]
        self.colours = colour_moments(painting)

    def __call__(self, painted: Tensor, images: Tensor) -> Tensor:
        layers = self.features(painted)
        style = texture_error(layers, self.grams)
        colour = (colour_moments(painted) - self.colours).square().sum((1, 2)).mean()
        content = relative_error(layers[1], self.features(images)[1])
        return style + colour + CONTENT_WEIGHT * content + LAYOUT_WEIGHT * layout_error(painted, images)


class DetailLoss:
    """How far finished patches are from the painting's fine textures, their own content and the strokes beneath."""

    def __init__(self, features: Features, painting: Tensor, enlargement: float) -> None:
        self.features = features
        self.grams = [texture(maps) for maps in features(painting)]
        self.enlargement = enlargement

    def __call__(self, painted: Tensor, strokes: Tensor, images: Tensor) -> Tensor:
        layers = self.features(painted)
        content = relative_error(layers[1], self.features(images)[1])
        # Only what shows at the strokes' own size counts as a change to them.
        side = max(1, round(painted.shape[-1] / self.enlargement))
        change = F.adaptive_avg_pool2d(painted - strokes, side).square().mean()
        return texture_error(layers, self.grams) + content + STROKES_WEIGHT * change


def random_patch(images: Tensor, side: int, rng: np.random.Generator) -> Tensor:
    """The same square of each image, or the whole images if they are no larger than `side`."""
    if side >= images.shape[-1]:
        return images
    top, left = rng.integers(images.shape[-1] - side + 1, size=2).tolist()
    return images[..., top : top + side, left : left + side]


def minimise(loss: Callable[[np.ndarray], Tensor], brush: Brush, batches: np.ndarray, label: str) -> None:
    """Take one step for each batch of row numbers."""
    optimiser = torch.optim.Adam(brush.parameters())
    for step, rows in enumerate(progress(batches, label)):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - step / len(batches)))
        optimiser.zero_grad()
        loss(rows).backward()
        optimiser.step()


def fit_strokes(
    painter: Painter, train: Pack, painting: np.ndarray, features: Features, steps: int, crop: int | None
) -> None:
    device, side = painter.broad.leave.weight.device, min(train.pixels.shape[-1], STROKE_SIDE)
    painting_loss = PaintingLoss(features, painting_view(painting, PAINTING_SCALE * side, device))
    rng = np.random.default_rng(SEED)

    def loss(rows: np.ndarray) -> Tensor:
        images = random_patch(shrink(central_squares(train, rows, device)), crop or side, rng)
        return painting_loss(painter.lay_strokes(images), images)

    minimise(loss, painter.broad, rng.integers(len(train), size=(steps, BATCH_SIZE)), "fitting the strokes")


def fit_detail(
    painter: Painter, train: Pack, painting: np.ndarray, features: Features, steps: int, crop: int | None
) -> None:
    device, side = painter.fine.leave.weight.device, train.pixels.shape[-1]
    detail_loss = DetailLoss(features, painting_view(painting, PAINTING_SCALE * side, device), side / STROKE_SIDE)
    patch = min(crop or side, side // 2, DETAIL_PATCH)
    rng = np.random.default_rng(SEED)

    def loss(rows: np.ndarray) -> Tensor:
        images = central_squares(train, rows, device)
        with torch.no_grad():
            strokes = painter.lay_strokes(images)
        strokes, images = random_patch(torch.stack([strokes, images]), patch, rng)
        return detail_loss(painter.add_detail(strokes, images), strokes, images)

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


def save_painter(painter: Painter, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(save(painter.state_dict()))


def load_painter(path: Path) -> Painter:
    painter = Painter()
    try:
        painter.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} is damaged ({error}). Delete its folder and run again.") from error
    return painter


def load(task: Task, painting: np.ndarray, device: torch.device) -> Stylist:
    """Fit a painter, unless a killed attempt has left one."""
    settings, saved = task.settings, task.out / "painter.safetensors"
    is_pretrained = settings["gram_features"] == "imagenet"
    features = (
        imagenet_features(task.inputs["weights"] / "model.safetensors") if is_pretrained else untrained_features()
    )
    if not saved.exists():
        train = read_pack(task.inputs["train"])
        save_painter(
            fit_painter(train, painting, features, settings["gram_steps"], device, settings["gram_crop"]), saved
        )
    return Stylist(load_painter(saved).to(device), digest_of_stem(features) if is_pretrained else None)
