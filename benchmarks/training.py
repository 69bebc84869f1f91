"""Time an adversarial step against the authors' way, the blur, and the wait for examples.

Usage: python benchmarks/training.py step [--rounds 5]
       python benchmarks/training.py profile
       python benchmarks/training.py blur
       python benchmarks/training.py pipeline NETWORK... --data DIR [--seconds 20]
"""

import os
import re
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest.mock import patch

import cyclopts
import numpy as np
from sklearn.datasets import load_sample_image

import thervis
from thervis.training.cards import new_card
from thervis.training.recipes import resolve
from thervis.training.session import keep_freed_memory

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
app = cyclopts.App(help=__doc__)

QUOTED_BLUR_MS = 245  # the authors' code on a two-core EPYC; it is not here to be timed


def crops(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Blurred and sharp 300x300 crops of a real photo."""
    photo = load_sample_image("flower.jpg")
    sharp = np.stack([photo[60:360, 40 * at : 40 * at + 300] for at in range(count)])
    return np.stack([thervis.blur(one, at, "published") for at, one in enumerate(sharp)]), sharp


def authors_step() -> tuple[Callable[[], object], int]:
    """Stock Keras in float32, an image at a time: `predict` and three `train_on_batch` calls."""
    import keras

    generator, critic = thervis.models.pi_nmd_generator(), thervis.models.pi_nmd_discriminator()
    both = keras.Model(generator.input, [generator.output, critic(generator.output)])
    adam = partial(keras.optimizers.Adam, 1e-4, epsilon=1e-8)
    critic.compile(adam(), "binary_crossentropy")
    critic.trainable = False
    both.compile(adam(), ["mse", "binary_crossentropy"], loss_weights=[100, 1])
    blurred, sharp = (one.astype(np.float32) / 255 for one in crops(3))
    real, fake = np.full((1, 1), 0.9), np.full((1, 1), 0.1)

    def three_steps() -> None:
        for image, target in zip(blurred[:, None], sharp[:, None], strict=True):
            restored = generator.predict(image, verbose=0)
            critic.trainable = True
            critic.train_on_batch(target, real)
            critic.train_on_batch(restored, fake)
            critic.trainable = False
            both.train_on_batch(image, [target, real])

    return three_steps, len(sharp)


def our_step(policy: str) -> tuple[Callable[[], object], int]:
    """The step of `thervis train pi-nmd --recipe paper`."""
    keep_freed_memory()
    from thervis.training.assembly import Assembly

    settings = resolve("pi-nmd", recipe="paper", data="unused")
    step = Assembly(settings, new_card(settings), policy).phases[-1].step
    return partial(step, [crops(settings.batch)]), settings.batch


@cache
def prepared(way: str) -> tuple[Callable[[], object], int]:
    run, images = authors_step() if way == "authors" else our_step(way)
    run()  # The first call compiles.
    return run, images


def one_round(way: str) -> tuple[float, float]:
    """Seconds an image, and this process's peak memory in GB."""
    run, images = prepared(way)
    start = time.perf_counter()
    run()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds / images, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


@app.command
def step(*, rounds: int = 5) -> None:
    """PI-NMD's adversarial step at 300x300. Each way has its own process, and they take turns."""
    from thervis import backend

    ways = list(dict.fromkeys(["authors", "float32", backend.device().fastest_policy]))
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in ways]
        turns = list(zip(ways, pools, strict=True))
        found = np.array(
            [[pool.submit(one_round, way).result() for way, pool in turns] for _ in range(rounds)]
        )
    seconds = found[..., 0]
    print("way              s/image  (range)         speed  peak GB")
    for way, own, peak in zip(ways, seconds.T, found[-1, :, 1], strict=True):
        speed, spread = median(seconds[:, 0]) / median(own), f"{min(own):.2f} to {max(own):.2f}"
        print(f"{way:16} {median(own):7.2f}  ({spread}) {speed:5.2f}x {peak:8.1f}")


@app.command
def profile() -> None:
    """Where our float32 step spends its time, by kind of operation, on one thread."""
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
    run, _ = prepared("float32")
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    with tempfile.TemporaryDirectory() as scratch:
        with tf.profiler.experimental.Profile(scratch):
            run()
        trace = XSpace.FromString(next(Path(scratch).rglob("*.xplane.pb")).read_bytes())
    spent: Counter[str] = Counter()
    for plane in trace.planes:
        for event in (event for line in plane.lines for event in line.events):
            if named := re.fullmatch(
                r"[^\s:]+:(\w+)", plane.event_metadata[event.metadata_id].name
            ):
                spent[named[1]] += event.duration_ps
    for kind, duration in spent.most_common(12):
        print(f"{kind:28} {duration / spent.total():4.0%}")


@app.command
def blur(*, rounds: int = 9) -> None:
    """A new kernel and the blur of a 300x300 photo, over 100 new paths a round."""
    photo = crops(1)[1][0]
    times: dict[str, list[float]] = {"natural": [], "published": []}
    for first in range(0, 100 * rounds, 100):
        for style, found in times.items():
            start = time.perf_counter()
            for seed in range(first, first + 100):
                thervis.blur(photo, seed, style)
            found.append(10 * (time.perf_counter() - start))
    for style, found in times.items():
        speed = QUOTED_BLUR_MS / median(found)
        print(f"{style:10} {median(found):5.2f} ms  {speed:.0f}x the quoted {QUOTED_BLUR_MS} ms")


@app.command
def pipeline(networks: list[str], /, *, data: Path, seconds: float = 20) -> None:
    """The share of a new tuned run that is spent waiting for examples, which are not yet cached."""
    print("network              steps  waiting  images/s trained  images/s of the pipeline alone")
    for network in networks:
        steps, waiting, trained, alone = watch_run(network, data, seconds)
        print(f"{network:20} {steps:5} {waiting:8.2%} {trained:17.1f} {alone:31.0f}", flush=True)


def watch_run(network: str, data: Path, seconds: float) -> tuple[int, float, float, float]:
    from thervis.training.loop import Loop

    found = []

    def run(loop: Loop) -> None:
        """The loop's own examples and steps, with no validation in which to get ahead."""
        batch, phase, waits = loop.settings.batch, loop.phases[0], []
        with closing(loop.parts()) as parts:
            for _ in range(4):  # These compile, and use up what was fetched meanwhile.
                loop._take_step(phase, [next(parts)])
            start = time.perf_counter()
            while (asked := time.perf_counter()) < start + seconds:
                part = next(parts)
                waits.append(time.perf_counter() - asked)
                loop._take_step(phase, [part])
            made = len(list(islice(parts, 40))) * batch / (time.perf_counter() - asked)
        spent = asked - start
        found.append((len(waits), sum(waits) / spent, len(waits) * batch / spent, made))

    with tempfile.TemporaryDirectory() as scratch, patch.object(Loop, "run", run):
        thervis.train(network, scratch, data=data, upscale="bicubic")
    return found[0]


if __name__ == "__main__":
    app()
