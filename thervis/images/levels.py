"""Pixel and thermal values to the grey levels that networks take, and back."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Window:
    """The values that map to grey levels 0 and 255."""

    low: float
    high: float

    @staticmethod
    def of(frame: np.ndarray) -> Window:
        return Window(float(np.nanmin(frame)), float(np.nanmax(frame)))

    @property
    def span(self) -> float:
        return self.high - self.low

    def to_levels[T: (np.ndarray, float)](self, frame: T) -> T:
        return (frame - self.low) * (255 / self.span if self.span else 0.0)

    def from_levels(self, levels: np.ndarray) -> np.ndarray:
        return levels * (self.span / 255) + self.low


def mapped(array: np.ndarray, line: Callable[[float], float], depth: int) -> np.ndarray:
    """A linear function of the array, rounded and clipped to an OpenCV type, in a single pass."""
    rows = array.reshape(-1, array.shape[-2] * array.shape[-1])
    result = cv2.addWeighted(rows, line(1) - line(0), rows, 0, line(0), dtype=depth)
    return result.reshape(array.shape)


def repair(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame with missing and dead pixels filled from their neighbours, and a mask of those.

    Left in, they would take up the whole grey range and ring into the pixels around them.
    """
    bad = np.isnan(frame)
    frame = _fill(frame, bad)
    for find in (_stuck_areas, _lone_outliers):
        found = find(frame, cv2.medianBlur(frame, 3))
        if not found.all():
            frame, bad = _fill(frame, found), bad | found
    return frame, bad


def _stuck_areas(frame: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Clusters and borders of one extreme value. A real hot object has warm edges instead."""
    extremes = (smooth.min(), smooth.max())
    scene = smooth[(smooth > extremes[0]) & (smooth < extremes[1])]
    if not scene.size or not (span := np.ptp(scene)):
        return np.zeros(frame.shape, bool)
    return np.isin(
        frame, [v for v in extremes if not scene.min() - span <= v <= scene.max() + span]
    )


def _lone_outliers(frame: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """Pixels further from their neighbours than the scene's coldest part is from its warmest."""
    return np.abs(frame - smooth) > np.ptp(smooth)


def _fill(frame: np.ndarray, holes: np.ndarray) -> np.ndarray:
    if not holes.any():
        return frame
    from scipy import ndimage  # Late: it takes longer to import than a photo takes to deblur.

    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return frame[tuple(nearest)]
