"""Reading the keys that a user typed. Values stay text here, and `Settings` gives each its type."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spcl.config.groups import SWEEPABLE_KEYS
from spcl.config.settings import KEYS, Settings
from spcl.config.sweeps import ITEMS, PREFIX, split_values, values_of
from spcl.errors import UserError, nearest, suggest
from spcl.paths import ROOT

Keys = dict[str, Any]
UNSET = ("", "null", "~", "None")


def config_file() -> Path:
    """The working folder's config.yaml, or else the one beside the Snakefile."""
    return Path("config.yaml") if Path("config.yaml").exists() else ROOT / "config.yaml"


def read_keys(path: Path) -> Keys:
    """Read every value as text. YAML's own typing would read 2024_01 as 202401, 010 as 8 and 1e-3 as a string."""
    try:
        text = path.read_bytes()
        tree, keys = yaml.compose(text, yaml.BaseLoader), yaml.load(text, yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path} as YAML in UTF-8: {error}") from error
    if tree is None or not keys:
        return {}
    if not isinstance(keys, dict):
        raise UserError(f"{path} must hold one `key: value` a line, with a space after the colon.")
    names = [name.value for name, _ in tree.value]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise UserError(f"{path} sets {', '.join(twice)} twice. Keep one.")
    return keys


def parse_pairs(pairs: Iterable[str]) -> Keys:
    keys = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"Write settings as key=value, not {pair!r}.")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        keys[name] = value[1:-1] if quoted else value
    return keys


def lay_over_config(given: Keys) -> Keys:
    """The keys of config.yaml, overridden by `given`. An empty value unsets a key."""
    configured = read_keys(config_file()) if config_file().exists() else {}
    return without_unset(configured | given)


def without_unset(keys: Keys) -> Keys:
    return {name: value for name, value in keys.items() if value not in UNSET}


def to_settings(keys: Mapping[str, Any]) -> Settings:
    """Check the keys and give each its type. All faults are reported in one message."""
    from pydantic import ValidationError

    try:
        return _reader().validate_python(keys)
    except ValidationError as error:
        raise UserError(
            "\n".join(_explain(fault) for fault in error.errors() if not _is_knock_on(fault, keys))
        ) from None


def read_sweeps(keys: Keys) -> dict[str, list[str]]:
    """Each swept key's values, as they were typed. Keys are in the order of `Settings`, so that names are stable."""
    sweeps = {key.removeprefix(PREFIX): split_values(typed) for key, typed in keys.items() if key.startswith(PREFIX)}
    for key, values in sweeps.items():
        if not values:
            raise UserError(f"{PREFIX}{key} has no values. Write them as in {PREFIX}lr=0.1,0.2.")
        meant = [getattr(to_settings(_as_keys({key: value})), key) for value in values]
        if len(set(meant)) < len(meant):
            raise UserError(f"{PREFIX}{key}={','.join(values)} has one value twice. Keep one.")
    return {key: sweeps[key] for key in KEYS if key in sweeps}


def own_keys(method: str) -> Keys:
    """The settings in a method's name, as keys."""
    if method.count("@") > len(values_of(method)):
        raise UserError(f"{method} has one setting twice. Keep one value, or list the method once for each.")
    return _as_keys(values_of(method))


def _as_keys(values: Mapping[str, str]) -> Keys:
    for key, value in values.items():
        if key in ("datasets", "methods", "epochs", "seeds", "evaluations"):
            raise UserError(f"{key} needs no sweep. List its values, as in {key}=a,b.")
        if key not in KEYS:
            raise UserError(f"{key!r} is not a setting, so it cannot be swept. {nearest(key, SWEEPABLE_KEYS)}".strip())
        if key not in SWEEPABLE_KEYS:
            raise UserError(f"All of a study's methods share {key}, so give each of its values a study=NAME.")
        if not re.fullmatch(r"[\w.:+-]{0,60}", value, re.ASCII):
            raise UserError(f"{key}={value} cannot be part of a folder's name. Use letters, digits and . : + - _ only.")
    is_list = {key: isinstance(getattr(Settings, key), tuple) for key in values}
    return {key: value.replace(ITEMS, ",") if is_list[key] else value for key, value in values.items()}


def meanings() -> dict[str, str]:
    return {key: about["description"] for key, about in _reader().json_schema()["properties"].items()}


@cache
def _reader() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Settings)


def _is_knock_on(fault: Mapping[str, Any], keys: Mapping[str, Any]) -> bool:
    """A list whose items were all refused is reported as too short as well."""
    return fault["type"] == "too_short" and keys[fault["loc"][0]] not in ([], "[]")


def _explain(fault: Mapping[str, Any]) -> str:
    name, value = fault["loc"][0], fault["input"]
    if fault["type"] == "unexpected_keyword_argument":
        return f"{name!r} is not a setting. {suggest(name, KEYS)}"
    if fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].split("'")[1::2]
        return f"{name}: {value!r} is not known. {suggest(str(value), choices)}"
    return f"{name}={value}: {fault['msg'].removeprefix('Value error, ')}"
