"""Finding the same picture again after resizing, recompression, blur, a turn or a flip."""

from collections.abc import Iterator

import cv2
import numpy as np

from thervis.data.transforms import VARIANTS, resize, turn_and_flip

_SIDE = 16
_LIKENESS = 0.85
_ROWS_AT_ONCE = 512


def fingerprint(image: np.ndarray) -> np.ndarray:
    """A unit vector of an image's coarse detail; zero for a blank image."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    small = resize(grey.astype(np.float32), _SIDE, _SIDE)
    # Taking out the broad shapes keeps two different leaves on one background apart.
    detail = small - cv2.blur(small, (3, 3), borderType=cv2.BORDER_REPLICATE)
    # Lone edges, such as a dark border or a leaf's outline, must not outvote the rest.
    detail = np.sign(detail) * np.sqrt(np.abs(detail))
    is_blank = np.ptp(small) <= 1e-5 * np.abs(small).max()
    return np.zeros_like(detail) if is_blank else detail / np.linalg.norm(detail)


def near_duplicates(fingerprints: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    """The index pairs of fingerprints that show one picture."""
    plain = np.reshape(fingerprints, (len(fingerprints), _SIDE * _SIDE))
    for start in range(0, len(plain), _ROWS_AT_ONCE):
        block = fingerprints[start : start + _ROWS_AT_ONCE]
        alike = np.zeros((len(block), len(plain) - start), bool)
        for variant in range(VARIANTS):
            turned = np.array([turn_and_flip(one, variant).ravel() for one in block])
            alike |= turned @ plain[start:].T > _LIKENESS
        for first, second in np.argwhere(np.triu(alike, 1)).tolist():
            yield start + first, start + second
