"""Deblurring and upscaling, of photos and of thermal frames."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from thervis.images.levels import Window, mapped, repair
from thervis.images.photos import PhotoLike, as_photo
from thervis.images.thermal import as_frame
from thervis.inference.network import Network
from thervis.inference.tiling import Geometry, geometry, run_tiled

# Output pixels a side. Smaller tiles waste time on overlaps, and larger ones on waiting for memory.
_OUTPUT_TILE = 1024


class Restorer(Network):
    """Call it with a path, a PIL image or an array."""

    tile: int | None = None  # a tile's side in input pixels, to override the automatic one

    @property
    def is_thermal(self) -> bool:
        return self.card.streams == ("thermal",)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(**self.engine.facts)

    def _facts(self) -> dict[str, Any]:
        return asdict(geometry(self.model.get_config()))

    def __call__(self, image: PhotoLike) -> np.ndarray:
        """A photo as uint8 RGB, or a frame as float32 in its own units."""
        if self.is_thermal:
            return self._restore_frame(as_frame(image))
        return self._restore_levels(as_photo(image))

    def _restore_frame(self, frame: np.ndarray) -> np.ndarray:
        repaired, set_aside = repair(frame)
        window = Window.of(repaired)
        levels = self._restore_levels(window.to_levels(repaired)[..., None])
        result = window.from_levels(levels[..., 0])
        if set_aside.any():
            # Missing, dead and extreme pixels keep their values rather than get invented ones.
            scale = self.geometry.scale
            rows, columns = np.nonzero(set_aside)
            blocks = result.reshape(len(frame), scale, -1, scale)
            blocks[rows, :, columns, :] = frame[rows, columns][:, None, None]
        return result

    def _restore_levels(self, levels: np.ndarray) -> np.ndarray:
        shape = self.geometry
        tile = self.tile or max(_OUTPUT_TILE // shape.scale, 6 * shape.reach)
        return run_tiled(self._restore_tile, levels, shape, tile)

    def _restore_tile(self, levels: np.ndarray) -> np.ndarray:
        output = self.predict([self.card.reorder(levels)[None]])[0]
        depth = cv2.CV_8U if levels.dtype == np.uint8 else cv2.CV_32F
        return self.card.reorder(mapped(output, self.card.from_network, depth))
