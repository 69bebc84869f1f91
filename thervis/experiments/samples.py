"""Real pictures to try things on, from the two CC BY 2.0 photos that scikit-learn ships."""

from itertools import product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_sample_image

from thervis.data.transforms import CROP, centre_square
from thervis.errors import ThervisError
from thervis.files import PathLike
from thervis.images.folders import entries
from thervis.images.outputs import write_image

_PIECE = 106


def sample_photo() -> np.ndarray:
    """A dahlia at 300x300, by vultilion on Flickr."""
    return centre_square(load_sample_image("flower.jpg"), CROP)


def sample_dataset(folder: PathLike) -> Path:
    """Write two classes of 24 pieces, each cut from one photo. Scores on it mean nothing."""
    folder = Path(folder)
    if folder.exists() and (folder.is_file() or entries(folder)):
        raise ThervisError(f"{folder} is in use. Give a new or empty folder.")
    for label, name in (("dahlia", "flower.jpg"), ("temple", "china.jpg")):
        photo = load_sample_image(name)
        for row, column in product(range(4), range(6)):
            piece = photo[row * _PIECE :, column * _PIECE :][:_PIECE, :_PIECE]
            write_image(folder / label / f"{row}-{column}.png", piece)
    return folder
