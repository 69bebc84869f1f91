"""The matrices of Winograd's convolution (Lavin and Gray 2016, arXiv:1509.09308)."""

from functools import cache

import numpy as np

TILE = 6  # the side of a tile of the input


@cache
def transforms(window: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a flattened tile, kernel and product: Toom-Cook at five points and infinity."""

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander([0, 1, -1, 2, -0.5], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    sides = np.linalg.inv(evaluation(TILE)).T, evaluation(window), evaluation(TILE + 1 - window).T
    tile, kernel, product = (np.kron(side, side) for side in sides)
    return tile, kernel, product
