"""How many cores a run and its jobs take."""

import os
import re

import pytest
from studies import SMALL, snakemake

from spcl import hardware
from spcl.commands.run.arguments import read_arguments


@pytest.mark.parametrize(("asked", "cores"), [("", 4), ("1", 1), ("2,1", 2), ("64", 4), ("0", 4), ("many", 4)])
def test_a_run_keeps_to_the_affinity_mask_and_to_omp_num_threads(asked, cores, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(hardware, "OMP_NUM_THREADS", asked)
    assert hardware.cores() == cores and read_arguments([], [])[0][-2:] == ["--cores", str(cores)]


@pytest.mark.parametrize(
    ("datasets", "expected"), [("shapes", {"generate_shapes", "index_images", "pack_images"}), ("shapes,stl10", set())]
)
def test_only_the_jobs_that_all_others_wait_for_take_every_core(datasets, expected, working_folder):
    keys = (f"datasets={datasets}", "methods=spcl,supervised-counterfactual", "evaluations=linear,cues")
    printed = snakemake(working_folder, "-n", "--config", *SMALL, *keys).stdout
    jobs = re.findall(r"rule (\w+):\n((?:.*\n)+? +resources:)", printed)
    assert {"pack_views", "pack_masks", "make_cues", "make_counterfactuals"} <= {name for name, _ in jobs}
    wide = [(name, about) for name, about in jobs if "threads: 2" in about]
    assert {name for name, _ in wide} == expected and all("priority: 3" in about for _, about in wide)
