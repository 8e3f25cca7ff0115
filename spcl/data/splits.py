"""Hold out a share of each class, chosen by the pixels and a fixed seed."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from spcl.data.packed import UNLABELLED


def hold_out(
    rows: Sequence[int],
    labels: Sequence[int],
    groups: Sequence[int],
    digests: Sequence[str],
    fraction: float,
    seed: int,
    may_exceed: bool = False,
) -> tuple[list[int], list[int]]:
    """Split `rows` into those kept and those held out, each in their given order.

    A group of duplicates goes to one side whole. Unlabelled images are kept, as is one image of each class.
    With `may_exceed`, a class whose groups are too large to fill its share takes the smallest that is left.
    """
    sizes = Counter(labels[row] for row in rows if labels[row] != UNLABELLED)
    room = Counter({label: min(max(round(size * fraction), 1), size - 1) for label, size in sizes.items()})
    members = defaultdict(list)
    for row in rows:
        members[groups[row]].append(row)
    held: set[int] = set()
    share = room.copy()
    left = []
    for group in sorted(members, key=lambda row: hashlib.sha256(f"{seed} {digests[row]}".encode()).digest()):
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
