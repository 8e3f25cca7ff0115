"""Turning the arguments of `spcl run` into a Snakemake command."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence

from spcl.errors import UserError
from spcl.study.cells import TRAINING, parse_cell
from spcl.study.keys import parse_pairs
from spcl.study.memory import require_study, saved_cells
from spcl.study.paths import RESULTS, ROOT
from spcl.study.settings import Settings
from spcl.study.targets import split_target
from spcl.study.workflow import COMMAND_VARIABLE

# Snakemake's flags that take NAME=VALUE, and those that say how much to run at once.
PAIR_FLAGS = ("--set-", "--res", "--default-res", "--group", "--batch")
CAPACITY_FLAGS = ("-c", "--cores", "-j", "--jobs", "--profile")


def snakemake_command(arguments: Sequence[str], retrain: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command, and the environment that carries the settings to it."""
    pairs: list[str] = []
    targets: list[str] = []
    flags: list[str] = []
    flag = ""  # the latest one
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        flag = argument if argument.startswith("-") else flag
        is_pair = equals and re.fullmatch(r"\w[\w.-]*", name)
        if is_pair and (not flag.startswith(PAIR_FLAGS) or (name in Settings.model_fields and name != "gpus")):
            pairs.append(argument)
        elif argument in ("--config", "-C"):
            continue
        else:
            (flags if flag else targets).append(argument)
    cells = [os.path.relpath(cell) for cell in retrain]
    targets = [os.path.relpath(target) for target in targets] + [path for cell in cells for path in _results_of(cell)]
    if not any(flag.startswith(CAPACITY_FLAGS) for flag in flags):
        flags += ["--cores", "all"]
    if "--profile" in flags[:-1] and flags[flags.index("--profile") + 1] == "slurm":
        flags[flags.index("--profile") + 1] = str(ROOT / "workflow" / "profiles" / "slurm")
    command = [
        sys.executable,
        "-P",
        "-m",
        "snakemake",
        *targets,
        "--snakefile",
        str(ROOT / "Snakefile"),
        *flags,
    ]
    return command, {COMMAND_VARIABLE: json.dumps({"keys": parse_pairs(pairs), "retrain": cells})}


def _results_of(target: str) -> Iterator[str]:
    study, path = split_target(target)
    found = parse_cell(path)
    if found is None:
        raise UserError(f"--retrain takes a cell, such as results/demo/cells/shapes/spcl/e6/seed0, and not {target}.")
    for name in saved_cells(require_study(study)).get(found[0], [TRAINING]):
        yield str(RESULTS / study / found[0].result(name))
