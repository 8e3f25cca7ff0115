"""Tell a cell that holds several labels, such as "cat dog", from a name of several words, such as "hot dog"."""

import re
from collections import Counter
from collections.abc import Collection

# Each separator, and the least share of the labels that must look combined. Of hundreds of classes, one may be a
# "baseball bat" beside "baseball" and "bat".
SEPARATORS = {r"[;|]": 0, r",": 0, r"\s": 0.05}
AROUND_A_LABEL = " []'\""  # as pandas writes a list


def find_several(labels: Collection[str]) -> str | None:
    """One of these distinct labels that combines others, if they do."""
    for separator, least_share in SEPARATORS.items():
        parts = {label: _split(label, separator) for label in labels if label}
        combinations, uses = set(parts.values()), Counter(part for each in parts.values() for part in each)
        are_tags = len(combinations) > len(uses)  # a few parts in many combinations, which need not occur alone
        found = [
            label
            for label, each in parts.items()
            if len(each) > 1
            and (
                all({part} in combinations for part in each)
                or (are_tags and any(each - {part} in combinations for part in each))
                or (";" in separator and any(uses[part] > 1 for part in each))  # names seldom have one
            )
        ]
        if found and len(found) >= least_share * len(labels):
            return found[0]
    return None


def _split(label: str, separator: str) -> frozenset[str]:
    return frozenset(part.strip(AROUND_A_LABEL) for part in re.split(separator, label)) - {""}
