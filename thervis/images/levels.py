"""Thermal values to the grey levels that networks take, and back."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage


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

    def to_levels(self, frame: np.ndarray) -> np.ndarray:
        return (frame - self.low) * (255 / self.span if self.span else 0.0)

    def from_levels(self, levels: np.ndarray) -> np.ndarray:
        return levels * (self.span / 255) + self.low


def repair(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame with missing and dead pixels filled from their neighbours, and a mask of those.

    Left in, they would take up the whole grey range and ring into the pixels around them.
    """
    bad = np.isnan(frame)
    frame = _fill(frame, bad)
    smooth = cv2.medianBlur(frame, 3)
    # A lone pixel further from its neighbours than the scene's coldest part is from its warmest.
    lone = np.abs(frame - smooth) > np.ptp(smooth)
    # A dead cluster or a no-data border: far outside the bulk of the scene.
    low, high = np.percentile(smooth, [1, 99])
    reach = 5 * (high - low)
    far = (frame < low - reach) | (frame > high + reach)
    outliers = lone | far
    if outliers.all():
        return frame, bad
    return _fill(frame, outliers), bad | outliers


def _fill(frame: np.ndarray, holes: np.ndarray) -> np.ndarray:
    if not holes.any():
        return frame
    nearest = ndimage.distance_transform_edt(holes, return_distances=False, return_indices=True)
    return frame[tuple(nearest)]
