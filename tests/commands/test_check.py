"""`spcl check`, and the hours that `spcl plan` gives."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from miniatures import write_photos
from studies import SMALL, spcl, start_run

from spcl.commands.check import command, known_pictures, measuring
from spcl.config.keys import parse_pairs
from spcl.errors import UserError
from spcl.runner.timing import Machine, Rate, kind_of, this_machine
from spcl.store.jobs import Cost, Job
from spcl.styles.adain import build_decoder, build_encoder

pytestmark = pytest.mark.usefixtures("working_folder")
OWN = (*SMALL, "images=photos", "silhouettes=grabcut", "methods=random,spcl+moco,simclr-shape", "evaluations=knn,style")


class InThisProcess:
    """In place of a process for each job, which would import torch each time."""

    def __init__(self, *_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def submit(self, function, *arguments):
        self.result = lambda: function(*arguments)
        return self


@pytest.fixture
def check(monkeypatch, capsys):
    monkeypatch.setattr(measuring, "ProcessPoolExecutor", InThisProcess)
    monkeypatch.setattr(command, "_run_all", lambda jobs, store, machine: in_turn(jobs, store))
    monkeypatch.setattr(measuring.logging.getLogger("spcl"), "propagate", True)
    return lambda *pairs: (command.check(parse_pairs(pairs)), capsys.readouterr().out)


def in_turn(jobs, store):
    """Training listens for signals, which only the main thread may."""
    found = {}
    for key, job in jobs.items():
        is_ready = all(found[each.key] and not found[each.key].fault for each in job.inputs.values())
        found[key] = measuring.measure(job, store, 1) if is_ready else None
        yield job, found[key]


def planned(*pairs):
    return json.loads(spcl("plan", "--json", *pairs))


def test_a_check_measures_every_kind_of_job_and_leaves_the_study_undone(check):
    write_photos(Path("photos"))
    before = planned(*OWN)
    passed, printed = check(*OWN)
    assert passed and "Nothing would fail" in printed, printed
    assert all(f"pretrain {phase}: " in printed for phase in ("moco", "spcl", "simclr-shape"))
    after = planned(*OWN, "seeds=0,1")
    assert "count of operations" in before["estimated_for"] and "`spcl check` measured" in after["estimated_for"]
    jobs = start_run(*OWN, "seeds=0,1", real=False).plan.jobs.values()
    measured = this_machine(Path("store"), "cpu").measured
    assert {job.stage for job in jobs if kind_of(job) not in measured} == {"pack_masks"}  # which only joins shards
    assert planned(*OWN)["jobs"] == before["jobs"] and not Path("results").exists()
    assert planned(*OWN, "epochs=5000")["hours"] > 2 * after["hours"] > 0
    assert "has not seen" in planned(*OWN, "methods=byol", "epochs=500")["estimated_for"]


def test_a_check_says_what_would_fail_and_goes_on_with_the_rest(check):
    Path("tracer_b7.pth").write_text("cut short")
    passed, printed = check(
        *SMALL,
        "shapes_per_class=4",
        "silhouettes=tracer",
        "tracer_weights=tracer_b7.pth",
        "methods=spcl",
        "evaluations=knn",
    )
    assert not passed and "generated images" in printed
    assert "FAILS    download" in printed and "not run  extract silhouettes tracer" in printed
    assert "ok       pretrain spcl" in printed


def test_the_command_runs_each_job_in_a_process_of_its_own():
    write_photos(Path("photos"))
    printed = spcl("check", *SMALL, "images=photos", "methods=random", "evaluations=ami")
    assert "ok       pretrain untrained" in printed and " GB" in printed


def test_weights_that_load_but_do_not_work_are_found_by_the_known_picture(monkeypatch):
    for network, name in ((build_encoder(), "vgg_normalised.pth"), (build_decoder(), "decoder.pth")):
        torch.save(network.state_dict(), name)
    with pytest.raises(UserError, match="AdaIN loads, but"):
        known_pictures.check_adain(Path(), torch.device("cpu"))

    def disc(radius):
        down, across = np.ogrid[:427, :640]
        return lambda *_: lambda pictures: [255 * (np.hypot(down - 228, across - 308) < radius)]

    monkeypatch.setattr(known_pictures, "load_backend", disc(135))
    assert "finds a flower" in known_pictures.check_silhouettes("tracer", Path(), None)
    monkeypatch.setattr(known_pictures, "load_backend", disc(1000))
    with pytest.raises(UserError, match="tracer loads, but"):
        known_pictures.check_silhouettes("tracer", Path(), None)


def test_hours_are_the_longest_chain_or_the_busiest_part_of_the_machine():
    def job(name, *inputs, device="cpu"):
        needs = {each.label: each for each in inputs}
        return Job("pretrain", name, {"name": name}, needs, options={"device": device}, cost=Cost(work=10))

    first = job("a")
    jobs = [first, job("b", first), *(job(name, device="auto") for name in "cde")]
    seconds = dict.fromkeys((each.key for each in jobs), 100)
    found = [Machine("", cores, gpus).time_to_finish(jobs, seconds) for cores, gpus in ((1, 0), (8, 0), (8, 1))]
    assert np.diff(found).tolist() == [200 - 500, 300 - 200]
    machine = Machine("", 1, measured={kind_of(first): Rate(5, 2, 0, 0)})
    assert machine.seconds(first) == pytest.approx(5 + 2 * 10)


def test_a_plan_for_a_named_gpu_gives_hours_and_memory_and_says_what_they_rest_on():
    study = ("preset=shape-augmentation", "methods=simclr")
    slow, fast = (planned(*study, "--gpu", name) for name in ("t4", "H100"))
    assert slow["hours"] > 5 * fast["hours"] > 0 and "1 × H100, from a count of operations" in fast["estimated_for"]
    assert 40 < fast["gpu_memory_gb"] < 60 and "16 GB may be too little" in slow["estimated_for"]
    with pytest.raises(UserError, match="Choose from T4"):
        planned("--gpu", "Z9")
