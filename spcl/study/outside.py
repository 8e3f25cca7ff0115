"""Folders that a study reads beside its data sets, each named by its content."""

from pathlib import Path

from spcl.errors import UserError
from spcl.study import benchmark
from spcl.study.folders import digest_files, list_images, require_folder
from spcl.study.jobs import digest
from spcl.study.settings import Settings

CGN_LABELS = "labels.csv"


def fingerprint_folders(settings: Settings, remember: bool) -> dict[str, str]:
    """By key, for those that are given."""
    cache, found = settings.store / "digests", {}
    if settings.ood:
        found["ood"] = benchmark.fingerprint_sets(settings.ood, cache, remember)
    if answers := benchmark.find_answers(settings.ood, settings.ood_answers):
        found["ood_answers"] = benchmark.fingerprint_answers(answers)
    if settings.counterfactuals:
        found["counterfactuals"] = fingerprint_cgn(settings.counterfactuals, cache, remember)
    return found


def cgn_runs(folder: Path) -> list[Path]:
    """The folder itself if CGN's generator wrote it, or else those in it that it did."""
    require_folder(folder, "counterfactuals")
    runs = [folder] if (folder / CGN_LABELS).exists() else sorted(f.parent for f in folder.glob(f"[!.]*/{CGN_LABELS}"))
    if not runs:
        raise UserError(f"counterfactuals={folder} is not in CGN's format: it needs {CGN_LABELS} beside a folder ims/.")
    return runs


def fingerprint_cgn(folder: Path, cache: Path | None = None, remember: bool = False) -> str:
    return digest([digest_files(run, [CGN_LABELS, *list_images(run)], cache, remember) for run in cgn_runs(folder)])


def require_unchanged(folder: Path | None, found: str | None, planned: str | None) -> None:
    if found != planned:
        raise UserError(f"Files in {folder} changed after this run was planned. Run again.")
