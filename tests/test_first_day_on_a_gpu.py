"""What a process holds and leaves behind on a GPU machine, against a faked card."""

import signal
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock, Timeout
from miniatures import write_photos
from studies import SMALL, read_rows, run_here, start_run

from benchmarks import gpu
from spcl import api, devices
from spcl.commands.bench import timing
from spcl.config.keys import parse_pairs
from spcl.config.settings import Settings
from spcl.paths import ROOT
from spcl.training.clustering import Clusterer
from spcl.training.trainer import Trainer

pytestmark = pytest.mark.usefixtures("working_folder")


def test_a_call_from_python_gives_the_gpu_back(monkeypatch, tmp_path):
    current, fakes = [1], {"is_available": lambda: True, "is_initialized": lambda: True, "device_count": lambda: 2}
    fakes |= {"current_device": lambda: current[-1], "set_device": current.append, "empty_cache": lambda: None}
    for name, fake in (fakes | {"get_device_properties": lambda index: SimpleNamespace(uuid=index)}).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    monkeypatch.setattr(devices, "open_gpu", current.append)
    monkeypatch.setattr(devices.tempfile, "gettempdir", lambda: tmp_path)

    def lock():
        return FileLock(next(tmp_path.glob("spcl-gpus-*/0.lock")), blocking=False)

    def score(*_):
        devices.claim_device("cuda", 1)
        with pytest.raises(Timeout), lock():
            pass
        return SimpleNamespace(metrics=current[-1])

    monkeypatch.setattr("spcl.commands.evaluate.command.evaluate", score)
    for _ in range(2):  # the second call must lock it again
        assert api.evaluate(torch.nn.Flatten()) == 0
        with lock():
            assert current[-1] == 1


@pytest.mark.parametrize(("device", "most"), [("cuda", 1), ("cpu", 3)])
def test_the_benchmark_has_one_contender_on_a_gpu_at_a_time(device, most, monkeypatch):
    alive, counts = [], []

    def submit(function, *_):
        counts.append(len(alive))
        (future := Future()).set_result((1.0, {}) if function is timing._time_epoch else {})
        return future

    @contextmanager
    def process(*_):
        alive.append(1)
        yield SimpleNamespace(submit=submit)
        alive.pop()

    monkeypatch.setattr(timing, "ProcessPoolExecutor", process)
    monkeypatch.setattr(timing, "claim_device", lambda *_: torch.device(device))
    found = timing.run_benchmark(Settings(batch_size=2, stored_size=16), ["spcl", "spcl-moco", "bare"], 4, 16, 2, 1)
    assert max(counts) == most and [each.speeds for each in found.timings.values()] == [[4, 4]] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has VmHWM")
def test_peak_memory_is_neither_the_parents_nor_by_default_a_childs():
    child = """
import subprocess, sys
from spcl.devices import peak_memory_mb
own = peak_memory_mb()
subprocess.run([sys.executable, "-c", "b'1' * 700_000_000"])
print(own, peak_memory_mb(), peak_memory_mb(with_children=True))
"""
    parent = f"import subprocess, sys; held = b'1' * 700_000_000; subprocess.run([sys.executable, '-c', {child!r}])"
    printed = subprocess.run([sys.executable, "-c", parent], cwd=ROOT, capture_output=True, text=True).stdout
    own, later, with_children = map(float, printed.split())
    assert 50 < own <= later < 700 < with_children


def test_the_time_to_score_stored_features_does_not_grow_with_the_network():
    def work(backbone):
        run = start_run(*SMALL, "methods=moco", "evaluations=knn,linear", f"backbone={backbone}", real=False)
        return {job.stage: job.cost.work for job in run.jobs.values()}

    small, large = work("small"), work("resnet50")
    assert [small[stage] == large[stage] for stage in ("evaluate_knn", "evaluate_linear")] == [True, True]
    assert small["extract_features"] < large["extract_features"]


@pytest.mark.parametrize(("precision", "dtype"), [("auto", torch.float32), ("bf16", torch.bfloat16)])
def test_prototypes_are_scored_in_the_precision_of_other_scores(precision, dtype, monkeypatch):
    embed, used = Clusterer.embed, []
    monkeypatch.setattr(Clusterer, "embed", lambda *given: used.append(given[2]) or embed(*given))
    keys = ("shapes_per_class=4", "methods=spcl", "epochs=2", "evaluations=prototypes", f"precision={precision}")
    assert run_here(*SMALL, *keys)["evaluate_prototypes"] == 1 and used[-1] == dtype


def test_the_papers_cells_stop_when_the_time_is_up_and_continue(monkeypatch):
    write_photos(Path("photos"), Path("masks"))
    keys = parse_pairs((*SMALL, "images=photos", "masks=masks", "backbone=small", "stored_size=32", "probe_epochs=1"))
    take_step, steps = Trainer.take_step, []

    def step(*given):
        steps.append(take_step(*given))
        if len(steps) == 4:
            signal.setitimer(signal.ITIMER_REAL, 1e-3)
            time.sleep(0.01)

    monkeypatch.setattr(Trainer, "take_step", step)
    monkeypatch.setattr("spcl.runner.in_process.write_reports", lambda *_, **__: None)  # they are slow
    assert gpu.train_cells(keys, minutes=60) == gpu.UNFINISHED and len(steps) == 4
    assert gpu.train_cells(keys, minutes=60) == 0 and len(steps) == 3 * (1 + 2 + 2)  # one warm-up, and no step twice
    assert [len(read_rows(file)) for file in Path("results/paper/cells").rglob("linear.csv")] == [9, 9]
