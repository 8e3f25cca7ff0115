"""The `spcl` command. Each subcommand imports what it needs, so that planning never waits for torch."""

import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

import spcl
from spcl.config.keys import Keys, lay_over_config, parse_pairs, to_settings
from spcl.config.sweeps import without_sweeps
from spcl.errors import UserError, describe_failure
from spcl.outputs.previous import telling_moves
from spcl.outputs.study_file import local_studies
from spcl.paths import PACKAGE, RESULTS, ROOT
from spcl.progress import showing_bars
from spcl.startup import prepare_process

app = typer.Typer(
    help="Teach vision models to see shape, and measure whether they do.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
HELP = yaml.safe_load((PACKAGE / "help.yaml").read_bytes())
Pairs = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings, as below.")]
Model = Annotated[str, typer.Argument(help="A cell, a file, a model folder, timm:NAME or hf:NAME.")]
Study = Annotated[str | None, typer.Argument(help="A folder under results/. Default: each of them.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")]
Ood = Annotated[Path | None, typer.Option(metavar="DIR", help="The model-vs-human benchmark's sets.")]
Prefix = Annotated[str | None, typer.Option(help="If a checkpoint has two networks, the start of the keys to load.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def command(**context_settings: bool) -> Callable[[Callable[..., None]], Any]:
    """Declare a command, whose help ends with its part of help.yaml. Text after a \\b is not wrapped."""

    def declare(function: Callable[..., None]) -> Any:
        own = HELP["commands"][function.__name__]
        parts = ["\n  ".join(["\b\nExamples:", *own["examples"]])]
        if settings := [f"{key + '=':13}{HELP['settings'][key]}" for key in own.get("settings", ())]:
            everything = f"\b\nAll settings are described in\n  {ROOT / 'config.yaml'}"
            parts = ["\n  ".join(["\b\nCommon settings:", *settings]), *parts, everything]
        return app.command(epilog="\n\n".join(parts), context_settings=context_settings)(function)

    return declare


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"spcl {spcl.__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be UTF-8


@command(allow_extra_args=True, ignore_unknown_options=True)
def run(
    context: typer.Context,
    retrain: Annotated[list[str] | None, typer.Option(metavar="CELL", help="Train and score a cell again.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Snakemake's own output.")] = False,
) -> None:
    """Train and score a study. Give [TARGET]... [KEY=VALUE]... and any of Snakemake's flags."""
    from spcl.commands.run.command import run

    sys.exit(run(context.args, retrain or [], verbose))


@command()
def plan(
    words: Annotated[list[str] | None, typer.Argument(metavar="[TARGET]... [KEY=VALUE]...")] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="Estimate for this GPU, such as A100 or H100.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what a study would train, and its cost. A TARGET is one of its results. Nothing is saved."""
    from spcl.commands.plan import show_plan

    pairs, targets = _pairs_and_paths(words or [])
    show_plan(parse_pairs(pairs), list(map(os.path.relpath, targets)), as_json, gpu)


@command()
def check(pairs: Pairs = None) -> None:
    """Try a study on a few images. It says which jobs would fail, and what the whole study would take."""
    from spcl.commands.check.command import check

    sys.exit(0 if check(parse_pairs(pairs or [])) else 1)


@command()
def status(study: Study = None) -> None:
    """Show how far a study has come. Each cell is done, running, failed (with its log) or waiting."""
    from spcl.commands.status import status

    status(_studies(study))


@command()
def report(study: Study = None) -> None:
    """Write a study's report from its results so far. Its gaps are marked."""
    from spcl.report.study import read_study
    from spcl.report.write import write_report

    for name in _studies(study):
        with telling_moves(RESULTS / name):
            write_report(read_study(RESULTS / name), "report")
        print((RESULTS / name / "report.html").absolute())


@command()
def clean(
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME]... [store=FOLDER]")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete them.")] = False,
) -> None:
    """List the store's entries that no result rests on.

    NAME gives up more: an entry, a study's or a comparison's folder, or a folder under previous/ with its results.
    """
    from spcl.store.cleaning import clean

    pairs, names = _pairs_and_paths(words or [])
    store = to_settings(without_sweeps(lay_over_config(parse_pairs(pairs)))).store
    if not store.is_dir():
        raise UserError(f"There is no store at {store}. Name yours with store=FOLDER.")
    print(*clean(store, names, delete), sep="\n")


@command()
def evaluate(
    words: Annotated[list[str], typer.Argument(metavar="MODEL... [KEY=VALUE]...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where metrics.csv and report.html go.")],
    ood: Ood = None,
    prefix: Prefix = None,
) -> None:
    """Measure whether models see shape. MODEL is a cell, a file, a model folder, timm:NAME or hf:NAME."""
    from spcl.commands.evaluate.command import evaluate

    pairs, models = _pairs_and_paths(words)
    print(f"\n{evaluate(models, _with_options(pairs, ood=ood, prefix=prefix), out).answer.text}")
    print(f"\nThe report is at {(out / 'report.html').absolute()}")


@command()
def finetune(
    words: Annotated[list[str], typer.Argument(metavar="MODEL images=DIR [KEY=VALUE]...")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write, with report.html.")],
    ood: Ood = None,
    prefix: Prefix = None,
) -> None:
    """Teach a trained model shape, or your own classes. After a kill, the same command continues."""
    from spcl.commands.finetune import finetune

    pairs, models = _pairs_and_paths(words)
    if len(models) != 1:
        raise UserError("Name one model, and give its images as images=FOLDER.")
    print(f"\n{finetune(models[0], _with_options(pairs, ood=ood, prefix=prefix), out).answer.text}")
    print(f"\nThe model is at {out.absolute()}\nThe report is at {(out / 'report.html').absolute()}")


@command()
def export(model: Model, target: Path, pairs: Pairs = None, prefix: Prefix = None, force: Force = False) -> None:
    """Write a model for other programs. TARGET is a folder for timm or transformers, or a .onnx or .safetensors."""
    from spcl.commands.export import export

    print(export(model, target, _with_options(pairs or [], prefix=prefix), force))


@command()
def embed(
    model: Model, images: Path, file: Path, pairs: Pairs = None, prefix: Prefix = None, force: Force = False
) -> None:
    """Write a model's features of images. FILE.npz gets `features`, and `paths` within IMAGES."""
    from spcl.commands.embed import embed

    shape = embed(model, images, file, _with_options(pairs or [], prefix=prefix), force)
    print("Wrote {:,} × {:,} features to {}.".format(*shape, file))


@command()
def predict(
    model: Model,
    images: Path,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where the answers go.")],
    pairs: Pairs = None,
    top: Annotated[int, typer.Option(help="How many classes to give for each image.")] = 5,
    prefix: Prefix = None,
    force: Force = False,
) -> None:
    """Classify images, with probabilities. IMAGES is a folder, or one image."""
    from spcl.commands.predict import write_predictions

    print(write_predictions(model, images, out, _with_options(pairs or [], prefix=prefix), top, force))


@command()
def silhouettes(
    source: Path,
    destination: Path,
    backend: Annotated[str, typer.Option(help="dinov2, tracer or grabcut.")] = "dinov2",
    pairs: Pairs = None,
) -> None:
    """Write a mask for each image. It is a PNG file, with the same relative path and size."""
    from spcl.commands.silhouettes import write_folder

    counts = write_folder(source, destination, backend, pairs or [])
    print("Wrote {images:,} masks to {folder}: {blank} blank, {full} full.".format(folder=destination, **counts))


@command()
def bench(
    pairs: Pairs = None,
    contenders: Annotated[str, typer.Option(help="Such as spcl,spcl-moco,bare,lightly. Default: all.")] = "",
    images: Annotated[int, typer.Option(min=16, help="JPEG files to generate.")] = 384,
    jpeg_size: Annotated[int, typer.Option(min=16, help="Their shorter side. ImageNet's is typically 375.")] = 375,
    repeats: Annotated[int, typer.Option(min=1, help="Epochs to time.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Time training beside the usual tools. Without a preset, the paper's ResNet-18 at 96 px."""
    from spcl.commands.bench.timing import benchmark_from_keys

    names = contenders.replace(",", " ").split()
    benchmark = benchmark_from_keys(parse_pairs(pairs or []), names, images, jpeg_size, repeats)
    print(benchmark.describe(), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(benchmark.speeds(), indent=1))


def _pairs_and_paths(words: list[str]) -> tuple[list[str], list[str]]:
    """A file's name may look like a setting: Lightning names its checkpoints epoch=9-step=99.ckpt."""
    pairs = [word for word in words if re.match(r"\w+=", word) and not os.path.isfile(word)]  # noqa: PTH113
    return pairs, [word for word in words if word not in pairs]


def _with_options(pairs: list[str], **options: Path | str | None) -> Keys:
    return parse_pairs(pairs) | {key: str(value) for key, value in options.items() if value is not None}


def _studies(study: str | None) -> list[str]:
    if study is None and not local_studies():
        raise UserError("There is no study under results/ here. Start one with `spcl run`.")
    return [Path(study).name] if study else local_studies()


def main() -> None:
    prepare_process()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("spcl").setLevel(logging.INFO)
    try:
        with showing_bars():
            app()
    except (UserError, OSError) as error:
        sys.exit(f"spcl: {describe_failure(error)}")


if __name__ == "__main__":
    main()
