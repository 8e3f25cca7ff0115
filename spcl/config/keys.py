"""Reading the keys that a user typed. Values stay text here, and `Settings` gives each its type."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from spcl.config.settings import KEYS, Settings
from spcl.errors import UserError, suggest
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
