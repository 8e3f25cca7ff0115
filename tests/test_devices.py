"""GPUs, against a faked driver and a faked torch.cuda. tests/gpu has what needs a real one."""

import logging
import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from studies import BIN, SMALL, run_here, snakemake, start_run

from spcl import devices, hardware
from spcl.config.settings import Settings
from spcl.errors import UserError
from spcl.models.inference import embed
from spcl.objectives import kmeans
from spcl.packs.batches import Batches
from spcl.paths import ROOT
from spcl.training import trainer as training

GPU = torch.device("cuda")
TINY = (*SMALL, "shapes_per_class=4", "methods=moco", "epochs=1", "evaluations=knn")
pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="these fake a GPU, and there is a real one"),
    pytest.mark.usefixtures("working_folder"),
]


def fake_program(name, script, monkeypatch):
    (program := Path("bin", name).absolute()).parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


@pytest.fixture
def driver(monkeypatch):
    def install(version="535.104.05", cards=1, status=0):
        lines = "".join(f"echo '{n}, GPU-{n}a, {version}, Tesla V100, 32 GB'\n" for n in range(cards))
        fake_program("nvidia-smi", f"{lines}exit {status}", monkeypatch)
        hardware.nvidia_gpus.cache_clear()

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "PCI_DEVICES", Path("bus"))
    Path("bus/01").mkdir(parents=True)
    Path("bus/01/vendor").write_text("0x10de\n")
    Path("bus/01/class").write_text("0x030200\n")
    yield install
    hardware.nvidia_gpus.cache_clear()


@pytest.mark.parametrize(
    ("version", "build", "status", "message"),
    [
        (
            "535.104.05",
            "13.0",
            0,
            r"driver 535.104.05.*\n.* pip install torch==\S+cu126 torchvision==\S+cu126 .*whl/cu126",
        ),
        ("580.65", None, 0, r"built for the CPU alone.*\n.*whl/cu130"),
        ("470.82", "13.0", 0, "Update the driver to 525"),
        ("580.65", "13.0", 0, "That build fits the driver"),
        ("580.65", "13.0", 9, "driver does not answer"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_an_error_with_the_way_out(version, build, status, message, driver, monkeypatch):
    driver(version, status=status)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(UserError, match=message):
        devices.claim_device("auto", 1)
    assert devices.claim_device("cpu", 1).type == "cpu"


@pytest.mark.parametrize(("visible", "status", "count"), [(None, 0, 3), ("2,GPU-0a", 0, 2), ("", 0, 0), (None, 6, 0)])
def test_only_the_gpus_that_a_job_may_see_count(visible, status, count, driver, monkeypatch):
    driver(cards=3, status=status)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert len(hardware.nvidia_gpus()) == count
    assert count or devices.claim_device("auto", 1).type == "cpu"


def test_a_job_that_slurm_gave_a_gpu_never_takes_the_cpu(driver, monkeypatch):
    driver(status=6)
    monkeypatch.setenv("SLURM_STEP_GPUS", "0")
    with pytest.raises(UserError, match="driver does not answer"):
        devices.claim_device("auto", 1)


def test_a_card_that_the_build_has_no_code_for_is_told_the_older_build(driver, monkeypatch):
    def fail(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "set_device", fail)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla V100")
    with pytest.raises(UserError, match=r"no code for Tesla V100.*\n.*whl/cu126"):
        devices.open_gpu(0)
    driver("570.86")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: (12, 0))
    with pytest.raises(UserError, match="Update the driver to 580"):
        devices.open_gpu(0)


@pytest.mark.parametrize(("typed", "device"), [("gpus=0", "cpu"), ("gpus=1", "cuda"), ("gpus=auto", "auto")])
def test_a_typed_number_of_gpus_is_meant(typed, device):
    jobs = start_run(typed, real=False).plan.jobs.values()
    assert {job.options["device"] for job in jobs if "device" in job.options} == {device}


@pytest.mark.parametrize(("device", "message"), [("cuda", "there is none here"), ("mps", "needs a Mac")])
def test_a_device_that_is_asked_for_and_absent_is_an_error(device, message, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UserError, match=message):
        devices.claim_device(device, 1)


def test_a_workstation_counts_its_gpus_and_never_takes_the_cpu_in_silence(driver):
    driver(cards=2)
    pairs = [pair for pair in TINY if pair != "device=cpu"]
    done = subprocess.run([BIN / "spcl", "run", "--verbose", *pairs], capture_output=True, text=True)
    assert re.search(r"Provided resources: gpu=\D*2", done.stderr), done.stderr
    asked = dict(re.findall(r"localrule (\w+):(?s:.*?)resources:.*gpu=(\d)", done.stderr))
    assert (asked["pretrain"], asked["pack_images"]) == ("1", "0")
    assert done.returncode and "Install the build that fits" in done.stderr


def test_a_job_asks_slurm_for_its_gpus_on_one_machine_and_for_memory_for_its_packs(working_folder):
    pairs = ("preset=paper", "datasets=stl10", "methods=moco", "epochs=1", "gpus=2", "evaluations=knn")
    printed = snakemake(working_folder, "-n", "--executor=slurm", "--jobs=1", "--config", *pairs).stdout
    asked = re.search(r"rule pretrain:(?s:.*?)resources: (.*)", printed)[1]
    assert "gpu=2" in asked and "nodes=1" in asked
    assert int(re.search(r"mem_mb=(\d+)", asked)[1]) >= 2 * 8000 + 105_000 * 3 * 96**2 / 1e6


@pytest.mark.parametrize(("free", "peak", "is_kept"), [(2.2, 8, True), (1.9, 8, False), (2.2, 8.3, False)])
def test_a_pack_stays_on_the_gpu_only_if_it_fits_beside_the_measured_step(free, peak, is_kept, monkeypatch):
    """In sizes of the pack, on a card of 10, of which one is spare and torch holds 8."""
    batches = Batches(tiny.packs()["images"], torch.device("cpu"))
    size, batches.device = batches.pack.pixels.nbytes, GPU
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (free * size, 10 * size))
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda device: peak * size)
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 8 * size)
    uploads = []
    monkeypatch.setattr(batches, "_upload", lambda: uploads.append(1))
    batches.keep_on_device_if_it_fits()
    assert bool(uploads) == is_kept


class Cramped(torch.nn.Flatten):
    room = 10

    def forward(self, images):
        if len(images) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return super().forward(images)


def test_scoring_halves_its_batch_until_it_fits():
    batches, network = Batches(tiny.packs(70)["images"], torch.device("cpu")), Cramped()
    found, expected = (
        embed(each, batches, lambda pixels, _: pixels.float(), torch.float32) for each in (network, torch.nn.Flatten())
    )
    assert torch.equal(found, expected)
    network.room = 0
    with pytest.raises(UserError, match="even one image"):
        embed(network, batches, lambda pixels, _: pixels.float(), torch.float32)


def test_running_out_of_memory_in_training_names_the_way_out(monkeypatch):
    def overflow(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(training.Trainer, "take_step", overflow)
    with pytest.raises(UserError, match=r"small at 16 px, with batch_size=8.*gpus=N"):
        run_here(*TINY)


@pytest.mark.parametrize("lacking", ["a C compiler", "Python.h", None])
def test_without_what_triton_needs_training_is_eager_and_says_so(lacking, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setattr(devices.sysconfig, "get_paths", lambda scheme: {"include": "."})
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    if lacking != "a C compiler":
        fake_program("gcc", "", monkeypatch)
    if lacking != "Python.h":
        Path("Python.h").touch()
    with caplog.at_level(logging.WARNING):
        assert training.should_compile(Settings(), GPU) == (lacking is None)
    assert (f"needs {lacking}" in caplog.text) == bool(lacking) and training.should_compile(Settings(compile=True), GPU)


def test_several_processes_use_no_deprecated_option():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        with warnings.catch_warnings(action="error"):
            assert not training.distribute(torch.nn.BatchNorm1d(2)).broadcast_buffers
    finally:
        torch.distributed.destroy_process_group()


def test_a_mac_needs_neither_linuxs_calls_nor_faiss(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    monkeypatch.setattr(hardware, "OMP_NUM_THREADS", "")
    monkeypatch.setattr(kmeans.sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert hardware.cores() == os.cpu_count()
    points = torch.tensor([[0.0, 0], [0, 1], [9, 0], [9, 1]])
    assert np.array_equal(sorted(kmeans.kmeans(points, 2, 0)[0].tolist()), [[0, 0.5], [9, 0.5]])
    assert devices.choose_dtype("auto", torch.device("mps")) == torch.float32


@pytest.mark.parametrize(
    ("build", "programs", "status", "asked"),
    [
        ("auto", (), 0, "cpu"),
        ("auto", (), 1, "cpu"),
        ("auto", ("nvidia-smi",), 0, None),
        ("auto", ("sbatch",), 0, None),
        ("cu126", (), 0, "cu126"),
    ],
)
def test_make_installs_the_build_that_fits(build, programs, status, asked, monkeypatch):
    for name in programs:
        fake_program(name, "", monkeypatch)
    fake_program("pip", f'[ "$1" = install ] || exit 1\necho "$@"\nexit {status}', monkeypatch)
    for name in ("bash", "grep", "sed", "dirname", "uname"):
        Path("bin", name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(Path("bin").absolute()))
    done = subprocess.run([ROOT / "tools/install_torch.sh", "pip", build], capture_output=True, text=True, check=True)
    assert re.findall(r"whl/(\w+) torch==[\d.]+\+\1 torchvision==[\d.]+\+\1", done.stdout) == [asked] * bool(asked)
    assert ("cannot be fetched" in done.stderr) == bool(status)
