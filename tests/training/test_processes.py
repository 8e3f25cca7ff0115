"""Two gloo processes against one, on the same batch."""

import os
import subprocess
import sys
from pathlib import Path

import tiny
import torch
from safetensors.torch import load_file, save_file

from spcl.training.processes import Processes

CASES = [
    ("spcl", {}),
    ("spcl-shapeaug", {"prototype_layers": (2,), "doubtful_share": 0.3}),
    ("moco", {"prototype_layers": (2,)}),  # a hybrid's second phase, whose earlier heads are idle
    ("simclr-shapeaug", {}),
    ("supcon-background", {}),
    ("supervised-counterfactual", {}),
    ("byol-shape", {"mask_weight": 1.0, "colour_weight": 1.0}),
    ("dino-shape", {"shape_embedding": "network"}),
    ("distil", {}),
    ("supervised-drawn", {"init": True}),
]


def first_step(folder, processes=None):
    """For each kind of learner: the loss, gradients, and any queue and clustering, after one step."""
    found = {}
    for phase, keys in CASES:
        if phase == "distil" or "init" in keys:  # SOAP would clip the gradients
            trainer = tiny.finetuner(folder / "init", phase, processes=processes, optimiser="sgd")
        else:
            trainer = tiny.any_trainer(phase, 51, processes=processes, batch_norm_groups=4, **keys)
        steps = trainer.run_epoch(phase)
        next(steps)
        epoch = next(steps)
        trainer.processes.average_(epoch.sums)
        own = {name: weight.grad.contiguous() for name, weight in trainer.weights.items()} | {"losses": epoch.sums}
        if epoch.clusterings:
            own["clusters"] = epoch.clusterings[1].assignments
        own |= dict(trainer.learner.named_buffers(recurse=False))
        found |= {f"{phase}.{name}": tensor for name, tensor in own.items()}
    return found


def test_two_processes_give_the_same_loss_and_gradients_as_one(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(tiny.__file__).parents[:2]))}
    alone = first_step(tmp_path)
    subprocess.run([*torchrun, "--nproc-per-node=2", __file__, tmp_path], env=environment, check=True)
    for rank in range(2):
        torch.testing.assert_close(load_file(tmp_path / f"{rank}"), alone, atol=2e-5, rtol=1e-3)


if __name__ == "__main__":
    joined = Processes.join(torch.device("cpu"))
    save_file(first_step(Path(sys.argv[1]), joined), Path(sys.argv[1], str(joined.rank)))
    torch.distributed.destroy_process_group()
