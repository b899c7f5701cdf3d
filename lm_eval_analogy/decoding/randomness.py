"""Counter-based random numbers: a draw depends on its sample and its count, and on nothing else."""

import hashlib

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


def sample_key(seed: int, prompt: str, index: int) -> int:
    """The 64-bit key of a prompt's `index`-th sample."""
    text = f"{seed}\n{index}\n{prompt}".encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "big")


def derive(keys: Keys, counts: Keys | int) -> Keys:
    """The `counts`-th output of the SplitMix64 generators that start at `keys`."""
    z = keys + (np.full_like(keys, counts) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def uniforms(keys: Keys) -> NDArray[np.float64]:
    """One number in [0, 1) for each derived key."""
    return (keys >> np.uint64(11)).astype(np.float64) * 2.0**-53
