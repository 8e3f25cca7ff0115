"""Every random choice derives from the seed, its purpose and the epoch, so there is no generator to save."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, epoch: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), epoch])


def derived_seed(seed: int, purpose: str, epoch: int = 0) -> int:
    """For libraries with generators of their own. faiss adds to a seed, so it stays well inside 32 bits."""
    return int(generator(seed, purpose, epoch).integers(2**30))
