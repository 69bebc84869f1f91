"""What a restorer has to undo: the blur styles and the super-resolution protocols."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from thervis.data.blur import Seed, Style, blur
from thervis.data.transforms import (
    CROP,
    SCALE,
    Filter,
    centre_crop,
    enlarge,
    fit_short_side,
    shrink,
)

type Task = Literal["deblur", "upscale", "classify"]


@dataclass(frozen=True)
class Degradation:
    style: Style = "natural"
    length: float = 30
    shake: float = 0.005
    filter: Filter = "area"

    def blur(self, photo: np.ndarray, seed: Seed) -> np.ndarray:
        return blur(photo, seed, self.style, self.length, self.shake)

    def pair(self, task: Task, image: np.ndarray, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
        """A restorer's input and its target."""
        if task == "deblur":
            return self.blur(image, seed), image
        image = centre_crop(image, *(side - side % SCALE for side in image.shape[:2]))
        # The paper shrinks 300 to 200 and enlarges 300 to 600: its target is itself an enlargement.
        target = enlarge(image, 2) if self.style == "published" else image
        height, width = (side // SCALE for side in target.shape[:2])
        return shrink(image, height, width, self.filter), target


def paper_crop(task: Task, image: np.ndarray) -> np.ndarray:
    """The central 300x300 pixels, on which restorers are scored.

    A smaller photo is enlarged for blurring, as the paper does with PlantVillage, but not for
    super-resolution, whose target must be real.
    """
    if task == "deblur":
        image = fit_short_side(image, CROP, max(CROP, *image.shape[:2]))
    return centre_crop(image, CROP, CROP)
