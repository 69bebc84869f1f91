"""Deblurring by a comparison method that is fitted afresh to each photo."""

import numpy as np

from thervis.errors import ThervisError
from thervis.images.photos import PhotoLike, as_photo, to_uint8
from thervis.store.weights import Weights

_MOST_PIXELS = 2**20


class FittedRestorer:
    """Its weight file holds only a card, with the number of iterations that validation chose."""

    def __init__(self, weights: Weights) -> None:
        import thervis.backend  # noqa: F401  It imports Keras quietly.
        from thervis.baselines import FITTERS

        self.card, self.source = weights.card, weights.source
        arguments = dict(self.card.arguments)
        self._iterations = arguments.pop("iterations")
        self._fitter = FITTERS[self.card.builder](**arguments)

    def __call__(self, image: PhotoLike) -> np.ndarray:
        photo = as_photo(image)
        if photo.shape[0] * photo.shape[1] > _MOST_PIXELS:
            raise ThervisError(f"{self.source} takes up to one megapixel. Use pi-nmd for more.")
        return to_uint8(next(self._fitter.estimates(photo, [self._iterations])))
