"""The tf.data pipeline: examples made in parallel, in order, batched and prefetched."""

import threading
from collections.abc import Callable, Generator

import numpy as np

from thervis.data.examples import Example


def batches(
    example: Callable[[int], Example], start: int, stop: int, size: int
) -> Generator[Example]:
    """Batches of the examples at positions `start` up to `stop`. Only a few are held at once."""
    import tensorflow as tf

    first = example(start)
    dtypes = [tf.as_dtype(array.dtype) for array in first]
    closing = threading.Event()
    failures: list[Exception] = []

    def make(position: np.int64) -> Example:
        try:
            return first if closing.is_set() else example(int(position))
        except Exception as error:
            failures.append(error)  # TensorFlow would bury it in an error of its own.
            return first

    def is_open() -> bool:
        return not closing.is_set()

    plain = tf.autograph.experimental.do_not_convert  # There is no control flow to rewrite.
    iterator = (
        tf.data.Dataset.range(start, stop)
        .take_while(plain(lambda _: tf.ensure_shape(tf.numpy_function(is_open, [], tf.bool), ())))
        .map(
            plain(lambda position: tuple(tf.numpy_function(make, [position], dtypes))),
            num_parallel_calls=tf.data.AUTOTUNE,
            deterministic=True,
        )
        .batch(size)
        .prefetch(2)
        .as_numpy_iterator()
    )
    try:
        for batch in iterator:
            if failures:
                raise failures[0]
            yield batch
    finally:
        # Dropping a busy iterator deadlocks: it holds Python's lock while it waits for threads
        # that need it. So end the dataset and let it run dry.
        closing.set()
        for _ in iterator:
            pass
