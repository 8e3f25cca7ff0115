"""The names of a head's classes, wherever a model's file or configuration keeps them."""

import re
from collections.abc import Mapping
from typing import Any

from spcl.datasets.categories import wnids, wnids_of
from spcl.errors import UserError

BY_INDEX = ("id2label", "idx_to_class")
NAMES_KEYS = (*BY_INDEX, "class_to_idx", "label_names", "class_names", "classes")
PLACEHOLDER = re.compile(r"LABEL_\d+")  # what transformers writes if it is given no names


def count_classes(logits: int) -> int:
    """One logit tells two classes apart."""
    return 2 if logits == 1 else logits


def find_names(saved: Mapping[str, Any], logits: int, given: list[str] | None = None) -> list[str]:
    """The `given` names if they fit a head of this width, or else those in `saved`, whose nested keys have dots."""
    if given and len(given) == count_classes(logits):
        return given
    found = {key: _in_order(key.rpartition(".")[2], value) for key, value in saved.items()}
    found = {key: names for key, names in found.items() if names and len(names) == count_classes(logits)}
    # A dictionary states each class's index, where a list may only have been sorted.
    found = {key: names for key, names in found.items() if isinstance(saved[key], Mapping)} or found
    if len(set(map(tuple, found.values()))) > 1:
        if given:  # but too many or too few, which is refused elsewhere
            return []
        raise UserError(f"The model's {' and '.join(found)} name its classes differently. Give classes=, in order.")
    return _with_imagenet_ids(next(iter(found.values()), []))


def assume_names(logits: int) -> list[str]:
    """1,000 outputs that nothing names are taken for ImageNet's classes."""
    return wnids() if logits == len(wnids()) else []


def _in_order(key: str, value: Any) -> list[str]:
    if key not in NAMES_KEYS:
        return []
    if isinstance(value, Mapping):
        is_by_name = key not in BY_INDEX and all(isinstance(each, int) for each in value.values())
        by_index = {str(index): name for name, index in value.items()} if is_by_name else value
        by_index = {str(index): name for index, name in by_index.items()}
        value = [by_index.get(str(index)) for index in range(len(value))]
    if not isinstance(value, list | tuple) or not all(isinstance(name, str | int) for name in value):
        return []
    names = list(map(str, value))
    return [] if all(map(PLACEHOLDER.fullmatch, names)) else names


def _with_imagenet_ids(names: list[str]) -> list[str]:
    """ImageNet's classes are given by WordNet id, since their names are spelt in many ways."""
    others, last = names[: -len(wnids())], names[-len(wnids()) :]  # some have a class for the background first
    ids = wnids_of([name.partition(",")[0] for name in last])
    if sum(found == wnid for found, wnid in zip(ids, wnids(), strict=False)) > 0.9 * len(wnids()):
        return others + wnids()
    return [(wnid or name) if "," in name else name for name, wnid in zip(names, wnids_of(names), strict=True)]
