"""A job as its script sees it. It gets the settings that it declared, and reading any other is an error."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from spcl.config.settings import KEYS, Settings


class UndeclaredSetting(LookupError):
    """If a job could read a setting that its key leaves out, a change to that setting would meet a stale result."""

    def __init__(self, name: str) -> None:
        super().__init__(f"This job read {name}, which it did not declare. Add it to the declaration's settings.")


class JobSettings(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise UndeclaredSetting(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self or name in KEYS else default


class _Attributes(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise UndeclaredSetting(name) if name in KEYS else AttributeError(name)


def as_settings(values: Mapping[str, Any]) -> Settings:
    """A job's values, for code that reads them as the attributes of `Settings`. The others have no default."""
    return cast(Settings, _Attributes(**values))


@dataclass(frozen=True)
class Task:
    """`spcl.scripts.<stage>.run(task)` fills `out`, and may return a summary.

    `out` outlives a failed or killed attempt, so a script can resume from the whole files that it left.
    """

    settings: Mapping[str, Any]
    options: Mapping[str, Any]  # the job's own, with `device` and `threads`
    inputs: Mapping[str, Path]  # the finished folders of its input jobs, by role
    out: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", JobSettings(self.settings))
