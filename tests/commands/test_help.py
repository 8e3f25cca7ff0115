"""The command line's help, its progress bar, and `spcl plan` of a target."""

import json
import os
import subprocess
import sys
import time

import pytest
from studies import spcl

from spcl import __version__
from spcl.cli import HELP
from spcl.config.settings import KEYS
from spcl.progress import progress, showing_bars


def test_every_command_has_a_whole_description_and_two_examples():
    assert "..." not in spcl("--help").partition("Commands:")[2] and spcl("--version") == f"spcl {__version__}\n"
    assert set(HELP["settings"]) <= set(KEYS)
    for name in HELP["commands"]:
        assert spcl(name, "--help").partition("Examples:")[2].count(f"  spcl {name}") == 2


@pytest.mark.usefixtures("working_folder")
def test_a_target_is_costed_alone():
    def plan(*targets):
        return json.loads(spcl("plan", *targets, "preset=demo", "methods=moco,simclr", "epochs=3", "--json"))

    whole, part = plan(), plan("results/demo/cells/shapes/simclr/e3/seed0/knn.json")
    assert (whole["cells"], whole["epochs_to_train"], part["cells"], part["epochs_to_train"]) == (2, 6, 1, 3)
    assert part["hours"] < whole["hours"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_bar(is_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with showing_bars():
        for seconds in progress([1.05 if is_terminal else 0, 0], "Waiting"):
            time.sleep(seconds)
    assert ("Waiting:  50%|" in capsys.readouterr().err) == is_terminal


@pytest.mark.parametrize(
    ("given", "spins"), [({}, "10000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")]
)
def test_threads_spin_briefly_unless_the_user_has_said_how_they_wait(given, spins):
    code = "import atexit, os, sys; from spcl.cli import main\n"
    code += "assert 'torch' not in sys.modules; atexit.register(lambda: print(os.getenv('GOMP_SPINCOUNT'))); main()"
    kept = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    printed = subprocess.check_output([sys.executable, "-c", code, "--version"], env=kept | given, text=True)
    assert printed.split()[-1] == spins
