"""Speckled scans, half of which have a dark lesion at a known place."""

import numpy as np


def simulate(cases: int = 1000, size: int = 32, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """[case, size, size] images and their masks. Every image also has a harmless bright spot."""
    rng = np.random.default_rng(seed)
    y, x = (np.mgrid[:size, :size] + 0.5) / size

    def discs() -> np.ndarray:
        down, across = rng.uniform(0.2, 0.8, (2, cases, 1, 1))
        return np.hypot(y - down, x - across) < rng.uniform(0.1, 0.18, (cases, 1, 1))

    masks = discs() & (rng.random((cases, 1, 1)) < 0.5)
    tissue = rng.uniform(100, 150, (cases, 1, 1)) * (1.1 - 0.2 * y) + 50 * (discs() & ~masks)
    images = tissue * (1 - 0.45 * masks) * rng.gamma(25, 1 / 25, masks.shape)
    return images.clip(0, 255).astype(np.uint8), masks
