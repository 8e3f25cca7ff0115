import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from studies import command

from spcl.paths import ROOT


@pytest.mark.slow
def test_bench_times_each_contender(tmp_path):
    """That it runs and reports. How fast is for the benchmark to say."""
    names = ["spcl", "bare", "lightly" if find_spec("lightly") else "torchvision"]
    small = ["preset=quick", "image_size=16", "threads=1", "--images=32", "--jpeg-size=32", "--repeats=1"]
    printed = command("spcl", "bench", *small, f"--contenders={','.join(names)}", "--json", folder=tmp_path).stdout
    speeds = json.loads(printed[printed.rindex("{") :])
    assert list(speeds) == names and min(speeds.values()) > 0
    assert "32 images, checked and packed" in printed and "peak MB" in printed
    assert not list(tmp_path.iterdir())


def test_the_gpu_command_needs_only_torch_and_the_usual_scientific_packages(tmp_path):
    absent = ["snakemake", "faiss", "pydantic", "pydantic_core", "typer", "timm", "cv2", "lightly"]
    absent += ["tensorboard", "pyarrow"]
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
sys.path += ["tests", "tests/gpu"]
import benchmarks.gpu, spcl.commands.bench.peers, test_on_a_gpu, tiny
import spcl.scripts.index_images, spcl.scripts.pack_images, spcl.scripts.pack_masks
from pathlib import Path
tiny.train(tiny.trainer(), "spcl")
tiny.train(tiny.trainer(phase="dino-shape", colour_weight=1.0), "dino-shape")
test_on_a_gpu.finetune_on("cpu", Path({str(tmp_path)!r}))
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
