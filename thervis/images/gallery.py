"""Pictures side by side, for notebooks and reports."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import cv2
import numpy as np

from thervis.images.levels import Window, repair
from thervis.images.photos import data_uri, to_uint8

_LARGEST_SIDE = 1200


@dataclass(frozen=True, repr=False, eq=False)
class Gallery:
    """Captioned photos and frames. It displays itself in Jupyter."""

    pictures: Mapping[str, np.ndarray]

    def _repr_html_(self) -> str:
        figures = "".join(
            '<figure style="margin:0;width:300px">'
            f'<img src="{data_uri(displayable(picture))}" alt="{escape(caption)}" width="300">'
            f'<figcaption style="white-space:pre-line">{escape(caption)}</figcaption></figure>'
            for caption, picture in self.pictures.items()
        )
        return f'<div style="display:flex;flex-wrap:wrap;gap:12px">{figures}</div>'

    def __repr__(self) -> str:
        return f"Gallery({', '.join(self.pictures)})"


def show(**pictures: np.ndarray) -> Gallery:
    """Display arrays in a notebook: `thervis.show(before=photo, after=sharp)`."""
    return Gallery(pictures)


def displayable(image: np.ndarray) -> np.ndarray:
    """A photo, or a frame stretched to grey levels, as uint8 RGB of a size fit for a page."""
    if image.dtype != np.uint8:
        frame = repair(image.astype(np.float32))[0] if image.ndim == 2 else image
        image = to_uint8(Window.of(frame).to_levels(frame))
    factor = _LARGEST_SIDE / max(image.shape[:2])
    if factor < 1:
        size = max(round(image.shape[1] * factor), 1), max(round(image.shape[0] * factor), 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return image if image.ndim == 3 else np.dstack([image] * 3)
