"""Seconds that each command takes, from its start to its end: python -m benchmarks.commands FOLDER...

Each labelled FOLDER gets an empty store. The networks see 32 px, so that they do not hide what each file costs.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

MODEL = "timm:resnet18.tv_in1k"
STUDY = "images={images} methods=simclr epochs=1 image_size=32 evaluations=linear"
TIMM_LOOP = """
import sys, timm, torch, torchvision
network = timm.create_model("resnet18.tv_in1k", pretrained=True).eval()
images = torchvision.datasets.ImageFolder(sys.argv[1], timm.data.create_transform(32))
with torch.inference_mode():
    answers = [network(batch).softmax(dim=1) for batch, _ in torch.utils.data.DataLoader(images, 256)]
"""
COMMANDS = {
    "plan": f"plan {STUDY}",
    "check": f"check {STUDY}",
    "run": f"run {STUDY}",
    "run, with nothing to do": f"run {STUDY}",
    "status": "status",
    "report": "report",
    "clean": "clean",
    "export": f"export {MODEL} exported",
    "export to ONNX": f"export {MODEL} exported.onnx",
    "evaluate": f"evaluate {MODEL} images={{images}} image_size=32 evaluations=linear --out scores",
    "embed": f"embed {MODEL} {{images}} features.npz image_size=32",
    "predict": f"predict {MODEL} {{images}} image_size=32 --out answers.csv",
}


def show_seconds(name, command, folder):
    started = time.perf_counter()
    subprocess.run([sys.executable, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    print(f"  {name}: {time.perf_counter() - started:.1f}", flush=True)


if __name__ == "__main__":
    for images in (Path(name).resolve() for name in sys.argv[1:]):
        print(images.name)
        with tempfile.TemporaryDirectory() as scratch:
            for name, words in COMMANDS.items():
                show_seconds(name, ["-m", "spcl.cli", *(word.format(images=images) for word in words.split())], scratch)
            show_seconds("a plain timm loop", ["-c", TIMM_LOOP, images], scratch)
