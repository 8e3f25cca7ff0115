"""Every split that spcl makes. Each holds out whole groups, chosen by the pixels and a fixed seed."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spcl.config.set_aside import MOST_SET_ASIDE, SHARE_SET_ASIDE
from spcl.errors import UserError
from spcl.files import read_json
from spcl.packs.packed import UNLABELLED

SET_ASIDE = "set_aside.json"  # beside the index, if a model is fine-tuned


class SetAside(NamedTuple):
    """The training images that fine-tuning leaves alone, so that its cost can be measured without a test set."""

    rows: list[int]  # in the pack
    groups: int  # how many independent groups they form

    def require_some(self) -> None:
        if not self.rows:
            raise UserError(
                "All the training images are one group or one chain of near copies, so none can be held out to "
                "measure what fine-tuning costs. Add other images, or set blend=NUMBER and evaluations= without dial."
            )


def set_aside(groups: Sequence[int], digests: Sequence[str]) -> SetAside:
    """Labels play no part, since a model is fine-tuned without them."""
    count = len(groups)
    share = min(SHARE_SET_ASIDE, MOST_SET_ASIDE / count)
    _, rows = hold_out(range(count), [0] * count, groups, digests, share, None, may_exceed=True)
    return SetAside(rows, len({groups[row] for row in rows}))


def read_set_aside(index: Path) -> SetAside:
    return SetAside(**read_json(index / SET_ASIDE))


def hold_out(
    rows: Sequence[int],
    labels: Sequence[int],
    groups: Sequence[int],
    digests: Sequence[str],
    fraction: float,
    seed: int | None,
    may_exceed: bool = False,
) -> tuple[list[int], list[int]]:
    """Split `rows` into those kept and those held out, each in their given order.

    A group goes to one side whole. Unlabelled images are kept, as is one image of each class.
    With `may_exceed`, a class whose groups are too large to fill its share takes the smallest that is left.
    Without a seed the first rows are taken, which are in the order of their digests and so random too.
    """

    def shuffled(row: int) -> bytes:
        return hashlib.sha256(f"{seed} {digests[row]}".encode()).digest()

    def place_of(group: int) -> int:
        return min(members[group], key=shuffled)  # any member's. The first would favour large groups

    sizes = Counter(labels[row] for row in rows if labels[row] != UNLABELLED)
    room = Counter({label: min(max(round(size * fraction), 1), size - 1) for label, size in sizes.items()})
    members = defaultdict(list)
    for row in rows:
        members[groups[row]].append(row)
    held: set[int] = set()
    share = room.copy()
    left = []
    for group in sorted(members, key=place_of if seed is None else shuffled):
        needed = Counter(labels[row] for row in members[group])
        if all(count <= room[label] for label, count in needed.items()):
            room.subtract(needed)
            held.update(members[group])
        elif may_exceed:
            left.append((needed, group))
    for needed, group in sorted(left, key=lambda each: each[0].total()):
        taken = {label: share[label] - room[label] for label in needed}
        is_wanted = any(2 * taken[label] < share[label] for label in needed)
        if is_wanted and all(taken[label] + count < sizes[label] for label, count in needed.items()):
            room.subtract(needed)
            held.update(members[group])
    return [row for row in rows if row not in held], [row for row in rows if row in held]
