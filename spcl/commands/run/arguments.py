"""Sort the arguments of `spcl run` into Snakemake's and our own."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path

from spcl import hardware
from spcl.config.keys import parse_pairs, read_keys
from spcl.config.settings import KEYS
from spcl.errors import UserError
from spcl.outputs.cells import TRAINING, parse_cell
from spcl.outputs.study_file import require_study, saved_cells
from spcl.paths import RESULTS, ROOT
from spcl.runner.targets import split_target
from spcl.runner.workflow import Command

# Snakemake's flags that take NAME=VALUE, and those that say how much to run at once.
PAIR_FLAGS = ("--set-", "--res", "--default-res", "--group", "--batch")
CAPACITY_FLAGS = ("-c", "--cores", "-j", "--jobs")
ROWS_OF_A_RESULT = rf"^({RESULTS}/[^/]+/(?:cells|data)/.+)\.(?:csv|npz)$"  # they are made with its JSON
SLURM_PROFILE = ROOT / "workflow" / "profiles" / "slurm"


def read_arguments(arguments: Sequence[str], retrain: Sequence[str]) -> tuple[list[str], Command]:
    """Snakemake's arguments, and what goes straight to the Snakefile."""
    parser = argparse.ArgumentParser(prog="spcl run", add_help=False, allow_abbrev=False)
    parser.add_argument("--directory", "-d", type=Path, default=Path())
    parser.add_argument("--configfile", "--configfiles", type=Path, action="append", default=[])
    parser.add_argument("--config", "-C", action="store_true")
    parser.add_argument("--profile")
    options, rest = parser.parse_known_args(arguments)
    pairs, targets, flags = _sort_arguments(rest)
    keys = {key: value for path in options.configfile for key, value in read_keys(path).items()} | parse_pairs(pairs)
    folder = options.directory.absolute()
    cells = [os.path.relpath(folder / cell, folder) for cell in retrain]
    targets = [re.sub(ROWS_OF_A_RESULT, r"\1.json", os.path.relpath(folder / target, folder)) for target in targets]
    targets += [path for cell in cells for path in _results_of(cell, folder)]
    if options.profile:
        flags += ["--profile", str(SLURM_PROFILE) if options.profile == "slurm" else options.profile]
    elif not any(flag.startswith(CAPACITY_FLAGS) for flag in flags):
        flags += ["--cores", str(hardware.cores())]
    place = ["--snakefile", str(ROOT / "Snakefile"), "--directory", str(folder)]
    return [*targets, *place, *flags], Command(keys, cells)


def _sort_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """Sort the arguments into settings, targets, and Snakemake's flags with their values."""
    pairs: list[str] = []
    targets: list[str] = []
    flags: list[str] = []
    flag = ""  # the latest one
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        flag = argument if argument.startswith("-") else flag
        is_pair = equals and re.fullmatch(r"\w[\w.-]*", name)
        if is_pair and (not flag.startswith(PAIR_FLAGS) or name in KEYS):
            pairs.append(argument)
        elif flag and not argument.startswith(f"{RESULTS}/"):
            flags.append(argument)
        else:
            targets.append(argument)
    return pairs, targets, flags


def _results_of(target: str, folder: Path) -> Iterator[str]:
    study, path = split_target(target)
    found = parse_cell(path)
    if found is None:
        raise UserError(f"--retrain takes a cell, such as results/demo/cells/shapes/spcl/e6/seed0, and not {target}.")
    with chdir(folder):
        cells = saved_cells(require_study(study))
    for name in cells.get(found[0], [TRAINING]):
        yield str(RESULTS / study / found[0].result(name))
