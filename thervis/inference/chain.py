"""A classifier's input chain, which training, evaluation and prediction all go through."""

from collections.abc import Callable, Mapping

import numpy as np

from thervis.data.transforms import centre_square, cut_tiles
from thervis.errors import ThervisError
from thervis.images.levels import Window, repair
from thervis.store.card import Card, Stream

type Upscaler = Callable[[np.ndarray], np.ndarray]


class InputChain:
    def __init__(self, card: Card, upscalers: Mapping[str, Upscaler]) -> None:
        self.card = card
        self._upscalers = upscalers

    def view(self, stream: Stream, image: np.ndarray, size: int | None = None) -> np.ndarray:
        """The square that the network sees of a photo or frame, in grey levels."""
        size = size or self.card.size
        assert size is not None
        if stream == "thermal":
            image = repair(image)[0]
        square = centre_square(image, size)
        if stream in self._upscalers:
            square = self._upscalers[stream](square)
        if stream == "visible":
            return square
        assert self.card.thermal_window is not None
        return self.card.thermal_window.to_levels(square)

    def arrange(self, view: np.ndarray) -> np.ndarray:
        """A view with the channels that the network takes."""
        channels = self.card.reorder(np.atleast_3d(view))
        return cut_tiles(channels) if self.card.tiled else channels


def check_units(frame: np.ndarray, window: Window, name: object) -> None:
    """Refuse a frame that lies so far from the window that it must be in other units."""
    low, high = np.nanpercentile(frame, [10, 90])
    # Wide enough for a hotter or colder day; too narrow for Fahrenheit, kelvin or raw counts.
    margin = max(window.span, abs(window.low + window.high) / 4)
    is_far = low < window.low - margin or high > window.high + margin
    # Two mistakes stay inside that margin: values scaled to 0..1, and degrees for grey levels.
    is_scaled = low >= 0 and high <= 1 and window.low > 5
    is_whole = window.low % 1 == window.high % 1 == 0  # Upscaled frames have fractions too.
    wants_levels = is_whole and window.low >= 0 and window.high <= 255 and window.span > 200
    is_degrees = wants_levels and high < 110 and np.nanmax(frame % 1) > 0
    if is_far or is_scaled or is_degrees:
        raise ThervisError(
            f"{name} has values of {low:.5g} to {high:.5g}, but this model's frames have "
            f"{window.low:.5g} to {window.high:.5g}. Convert it to the same units."
        )
