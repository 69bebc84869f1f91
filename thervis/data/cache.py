"""Prepared images on disk, so that memory stays flat and costly work is done once."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from thervis.files import atomic


def cached(path: Path, make: Callable[[], np.ndarray]) -> np.ndarray:
    """The array in `path`, made first if need be. Only the parts that are used get read."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except OSError, EOFError, ValueError:
        array = make()
        with atomic(path) as draft:
            np.save(draft, array)
        return array
