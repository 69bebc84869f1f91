"""Blind Richardson-Lucy deconvolution, standing in for a method that the paper does not name."""

from collections.abc import Iterator

import cv2
import numpy as np

_RADIUS = 15  # enough for a path of 30 pixels
_TINY = 1e-3  # grey levels; it guards the divisions


class BlindDeconvolution:
    def estimates(self, photo: np.ndarray, stops: list[int]) -> Iterator[np.ndarray]:
        sharp = blurred = photo.astype(np.float32) + _TINY
        # Kept flipped, because OpenCV's filters correlate.
        kernel = np.full((2 * _RADIUS + 1,) * 2, (2 * _RADIUS + 1) ** -2, np.float32)

        def shortfall() -> np.ndarray:
            return blurred / np.maximum(cv2.filter2D(sharp, -1, kernel), _TINY)

        for iteration in range(1, stops[-1] + 1):
            padded = np.pad(sharp, ((_RADIUS,) * 2, (_RADIUS,) * 2, (0, 0)), "reflect")
            kernel = kernel * cv2.matchTemplate(padded, shortfall(), cv2.TM_CCORR)
            kernel /= kernel.sum()
            sharp = sharp * cv2.filter2D(shortfall(), -1, cv2.flip(kernel, -1))
            if iteration in stops:
                yield _centred(sharp, kernel)


def _centred(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """A blind estimate is defined only up to a shift. Put the kernel's centroid at its middle."""
    moments = cv2.moments(kernel)
    move = np.array([[1, 0, _RADIUS - moments["m10"]], [0, 1, _RADIUS - moments["m01"]]])
    return cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REFLECT_101)
