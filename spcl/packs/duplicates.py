"""Find pictures that are the same, or the same but for size, compression or brightness.

Thumbnails are hashed by random hyperplanes and sorted by the hash, several times over. Only neighbours in
a sorted list are compared, so the time grows with N log N even when many images look alike.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

SIDE = 16
LEAST_COLOUR_CORRELATION = 0.97
LEAST_EDGE_CORRELATION = 0.9
LEAST_GROUP_CORRELATION = 0.8  # between the edges of two groups' first members, for the groups to merge
PLAIN_BELOW = 2.0  # grey levels, the root mean square of the edges
HASH_BITS = 256
MOST_DIFFERING_BITS = 64  # a correlation of 0.9 flips 37 on average, and none at all 128
MOST_SIGNATURE_BITS = 24  # a resized copy flips up to 21, and the nearest of 45 million unrelated pairs 29
SORTS = 24
NEIGHBOURS = 8
CHUNK = 4096


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def find_duplicates(digests: Sequence[str], thumbnails: np.ndarray) -> np.ndarray:
    """(P, 2) pairs of rows, exact copies first. `digests` hash the pixels; `thumbnails` is (N, 16, 16, 3).

    Each exact copy is paired with the first occurrence, and only that occurrence appears in near pairs.
    """
    first: dict[str, int] = {}
    exact = [(first[name], row) for row, name in enumerate(digests) if first.setdefault(name, row) != row]
    distinct = np.array(list(first.values()), np.int64)
    detailed = _detailed(thumbnails, distinct)
    candidates = detailed[_candidates(thumbnails, detailed)]

    def alike(pairs: np.ndarray) -> np.ndarray:
        left, right = thumbnails[pairs[:, 0]], thumbnails[pairs[:, 1]]
        same_edges = _correlation(_edges(left), _edges(right)) >= LEAST_EDGE_CORRELATION
        return same_edges & (_correlation(_colours(left), _colours(right)) >= LEAST_COLOUR_CORRELATION)

    near = candidates[_in_chunks(alike, candidates)]
    return np.concatenate([np.array(exact, np.int64).reshape(-1, 2), near])


def across_splits(
    digests: Sequence[str], pairs: np.ndarray, train: Sequence[int], val: Sequence[int]
) -> set[tuple[int, int]]:
    """Pairs of a training row and a held-out row. Of several identical training images, one is named."""
    if not val:
        return set()
    in_train = {digests[row]: row for row in train}
    in_val = defaultdict(list)
    for row in val:
        in_val[digests[row]].append(row)
    alike = {(digests[left], digests[right]) for left, right in pairs.tolist()}
    alike |= {(right, left) for left, right in alike}
    return {(in_train[left], row) for left, right in alike if left in in_train for row in in_val[right]}


def find_near_copies(known: np.ndarray, others: np.ndarray) -> set[int]:
    """The rows of `others` that are like one of `known`. Both are thumbnails."""
    thumbnails = np.concatenate([known, others])
    # Equal thumbnails count as one, or many copies of an image would crowd out its neighbours in the search.
    digests = [hashlib.sha256(each.tobytes()).hexdigest() for each in thumbnails]
    rows = range(len(thumbnails))
    pairs = across_splits(digests, find_duplicates(digests, thumbnails), rows[: len(known)], rows[len(known) :])
    return {row - len(known) for _, row in pairs}


def signatures(thumbnails: np.ndarray) -> dict[int, str]:
    """The hash of each row that is not plain. A file that others may get holds these, and no pixels."""
    rows = _detailed(thumbnails, np.arange(len(thumbnails)))
    hashes = np.packbits(_hash(thumbnails, rows, np.random.RandomState(0)), axis=1)
    return {row: each.tobytes().hex() for row, each in zip(rows.tolist(), hashes, strict=True)}


def find_by_signature(known: Sequence[str], others: np.ndarray) -> set[int]:
    """The rows of the thumbnails `others` whose signature is near one of `known`."""
    words = np.frombuffer(bytes.fromhex("".join(known)), np.uint64).reshape(len(known), -1).T.copy()

    def distance(signature: str) -> int:
        return np.bitwise_count(words ^ np.frombuffer(bytes.fromhex(signature), np.uint64)[:, None]).sum(0).min()

    return {row for row, signature in signatures(others).items() if distance(signature) <= MOST_SIGNATURE_BITS}


def group_duplicates(pairs: np.ndarray, thumbnails: np.ndarray) -> np.ndarray:
    """(N,) the first row of each image's group. A chain of small steps does not join unlike pictures."""
    roots = np.arange(len(thumbnails))

    def root(row: int) -> int:
        while roots[row] != row:
            roots[row] = roots[roots[row]]
            row = int(roots[row])
        return row

    for pair in pairs.tolist():
        low, high = sorted(map(root, pair))
        if low != high and (
            np.array_equal(thumbnails[low], thumbnails[high])
            or _correlation(*_edges(thumbnails[[low, high]])) >= LEAST_GROUP_CORRELATION
        ):
            roots[high] = low
    return np.array([root(row) for row in range(len(roots))], np.int64)


def link_duplicates(pairs: np.ndarray, count: int) -> np.ndarray:
    """(N,) the first row of each image's chain: its connected component of near copies, such as a video's frames."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    links = coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    chains = csgraph.connected_components(links, directed=False)[1]
    return np.unique(chains, return_index=True)[1][chains]


def _candidates(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(P, 2) positions in `rows` whose hashes are close."""
    random = np.random.RandomState(0)  # unlike the newer generators, promised never to change
    bits = _hash(thumbnails, rows, random)
    hashes = np.packbits(bits, axis=1).view(np.uint64)
    found = []
    for _ in range(SORTS):
        key = np.packbits(bits.take(random.permutation(HASH_BITS)[:32], axis=1), axis=1).view(">u4")[:, 0]
        order = np.argsort(key, kind="stable")
        ordered = hashes[order]
        for step in range(1, NEIGHBOURS + 1):
            close = np.bitwise_count(ordered[:-step] ^ ordered[step:]).sum(1) <= MOST_DIFFERING_BITS
            left, right = order[:-step][close], order[step:][close]
            found.append(np.minimum(left, right) * len(rows) + np.maximum(left, right))
    return np.stack(np.divmod(np.unique(np.concatenate(found)), max(len(rows), 1)), axis=1)


def _hash(thumbnails: np.ndarray, rows: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """(N, HASH_BITS) the side of each random hyperplane on which the edges lie."""
    planes = random.standard_normal((2 * SIDE * (SIDE - 1), HASH_BITS)).astype(np.float32)
    return _in_chunks(lambda chunk: _edges(thumbnails[chunk]) @ planes > 0, rows)


def _detailed(thumbnails: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[_in_chunks(lambda chunk: _edges(thumbnails[chunk]).std(1) >= PLAIN_BELOW, rows)]


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Steps in grey level down and across, less their means, so that a smooth ramp counts as plain."""
    grey = thumbnails.astype(np.float32) @ np.full(3, 1 / 3, np.float32)
    steps = (np.diff(grey, axis=axis).reshape(len(grey), SIDE * (SIDE - 1)) for axis in (1, 2))
    return np.concatenate([step - step.mean(1, keepdims=True) for step in steps], axis=1)


def _colours(thumbnails: np.ndarray) -> np.ndarray:
    values = thumbnails.reshape(len(thumbnails), SIDE * SIDE * 3).astype(np.float32)
    return values - values.mean(1, keepdims=True)


def _correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(-1) / (np.linalg.norm(left, axis=-1) * np.linalg.norm(right, axis=-1) + 1e-6)


def _in_chunks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.concatenate([function(chunk) for chunk in np.array_split(rows, len(rows) // CHUNK + 1)])
