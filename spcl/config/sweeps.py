"""Sweeps. `sweep_lr=0.1,0.2` gives each method a cell for each value, named as in spcl@lr=0.1."""

import re
from collections.abc import Mapping
from typing import Any

PREFIX = "sweep_"
ITEMS = "+"  # joins the items of a list within a name, where a comma would start another method


def base_of(method: str) -> str:
    return method.partition("@")[0]


def values_of(method: str) -> dict[str, str]:
    """The settings in a method's name."""
    return {key: value for key, _, value in (part.partition("=") for part in method.split("@")[1:])}


def with_values(method: str, values: Mapping[str, str]) -> str:
    return "".join([base_of(method), *(f"@{key}={value}" for key, value in values.items())])


def split_values(typed: Any) -> list[str]:
    """`a,b`, or for a key that takes a list `[a,b],[c,d]`. Either may be in brackets, or be a YAML list."""
    if isinstance(typed, list | tuple):
        return [ITEMS.join(split_values(each)) for each in typed]
    text = re.sub(r"['\"]", "", str(typed)).strip()
    text = text[1:-1] if re.fullmatch(r"\[(?:[^][]|\[[^][]*])*]", text) else text
    return [ITEMS.join(re.findall(r"[^][,\s]+", each)) for each in re.findall(r"\[[^]]*]|[^,\s]+", text)]


def without_sweeps(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if not key.startswith(PREFIX)}
