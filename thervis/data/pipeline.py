"""The tf.data pipeline: examples made in parallel, in order, batched and prefetched."""

from collections.abc import Callable, Generator

import numpy as np

from thervis.data.examples import Example
from thervis.errors import ThervisError


def batches(
    example: Callable[[int], Example], start: int, stop: int, size: int
) -> Generator[Example]:
    """Batches of the examples at positions `start` up to `stop`. Only a few are held at once."""
    import tensorflow as tf

    dtypes = [tf.as_dtype(array.dtype) for array in example(start)]
    failures: list[ThervisError] = []

    def make(position: np.int64) -> Example:
        try:
            return example(int(position))
        except ThervisError as error:
            failures.append(error)  # TensorFlow would bury the message in an error of its own.
            raise

    dataset = (
        tf.data.Dataset.range(start, stop)
        .map(
            lambda position: tuple(tf.numpy_function(make, [position], dtypes)),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        .batch(size)
        .prefetch(2)
    )
    try:
        yield from dataset.as_numpy_iterator()
    except tf.errors.OpError:
        if failures:
            raise failures[0] from None
        raise
