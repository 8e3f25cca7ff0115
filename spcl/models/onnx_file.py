"""A model as an ONNX file."""

import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from spcl.errors import UserError, first_line
from spcl.files import replacing
from spcl.models.model import Model
from spcl.models.model_folder import describe_input
from spcl.models.pretrained import Pretrained

TOLERANCE = 1e-3  # of the largest output


class LogitsAndFeatures(nn.Module):
    """Takes images as the network's own library prepares them, and not with spcl's normalisation."""

    def __init__(self, network: Pretrained) -> None:
        super().__init__()
        self.network, network.renormalise = network, nn.Identity()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        _, features, logits = self.network.outputs(images)
        return {"features": features} if logits is None else {"logits": logits, "features": features}


def write_onnx(file: Path, model: Model) -> None:
    """The file is kept only if onnxruntime gives torch's outputs, at another batch size than the one traced."""
    if not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise UserError("ONNX needs more libraries. Install them with: pip install 'spcl[onnx]'")
    import onnxruntime

    network, side = LogitsAndFeatures(model.build()).eval(), model.view["image_size"]
    images = torch.randn(3, 3, side, side, generator=torch.Generator().manual_seed(0))
    expected = network(images)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with replacing(file) as scratch, warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                network,
                (images[:2],),
                input_names=["images"],
                output_names=list(expected),
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
            assert program is not None
            about = {"classes": model.history.classes, "preprocessing": describe_input(model)}
            program.model.metadata_props.update({name: json.dumps(value) for name, value in about.items()})
            scratch.write_bytes(program.model_proto.SerializeToString())
            found = onnxruntime.InferenceSession(scratch.read_bytes()).run(None, {"images": images.numpy()})
        except OSError:
            raise
        except Exception as error:  # the errors of torch's exporter, protobuf and onnxruntime share no base
            raise UserError(f"{model.name} has no ONNX form ({first_line(error)}). Export it as a folder.") from error
        for ours, theirs in zip(expected.values(), found, strict=True):
            if not np.allclose(theirs, ours.numpy(), rtol=0, atol=TOLERANCE * float(ours.abs().max())):
                raise UserError(f"onnxruntime gives other outputs than {model.name} does. Export it as a folder.")
