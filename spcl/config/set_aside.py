"""How many training images fine-tuning sets aside. Planning and the index must agree on it."""

from itertools import count

SHARE_SET_ASIDE, MOST_SET_ASIDE = 0.1, 200


def least_to_tune(batch_size: int) -> int:
    """The fewest images that leave a whole batch."""
    return next(
        n for n in count(batch_size) if n - min(max(round(n * SHARE_SET_ASIDE), 1), MOST_SET_ASIDE) >= batch_size
    )
