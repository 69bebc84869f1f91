"""What is fitted in closed form or by search, rather than by the loop's steps."""

import math
from dataclasses import replace

import keras
import numpy as np

from thervis import backend
from thervis.baselines import FITTERS
from thervis.baselines.omncnn import solve_head
from thervis.data import pipeline
from thervis.files import write_csv
from thervis.images.photos import to_uint8
from thervis.metrics.quality import psnr
from thervis.progress import say, track
from thervis.store.card import Card
from thervis.store.runs import RunFolder
from thervis.store.weights import Weights, read_weights
from thervis.training.tasks import TrainingTask

_MOST_EXAMPLES = 4096


def choose_iterations(card: Card, task: TrainingTask, most: int, folder: RunFolder) -> None:
    """Find where a method that is fitted to each photo should stop, on the validation photos."""
    if folder.best.exists():
        say(f"{folder.path} has already finished.")
        return
    fitter = FITTERS[card.builder](**card.arguments)
    stops = sorted({math.ceil(most * share) for share in (0.1, 1 / 3, 2 / 3, 1)})
    scores = []
    for position in track(range(len(task.validation)), "Fitting", len(task.validation)):
        blurred, sharp = task.validation_example(position)
        pictures = [blurred, *map(to_uint8, fitter.estimates(blurred, stops))]
        scores.append([psnr(sharp, picture) for picture in pictures])
    floor, *means = np.mean(scores, axis=0).tolist()
    write_csv(
        folder.history,
        ("step", "validation_psnr", "validation_floor_psnr"),
        ((stop, mean, floor) for stop, mean in zip(stops, means, strict=True)),
    )
    best, iterations = max(zip(means, stops, strict=True))
    say(f"Best at {iterations} iterations: validation psnr {best:.2f}, floor_psnr {floor:.2f}")
    training = card.training | {"validation": {"psnr": best, "floor_psnr": floor}}
    card = replace(card, arguments=card.arguments | {"iterations": iterations}, training=training)
    Weights(card, {}).save(folder.best)


def fit_machine_head(task: TrainingTask, batch: int, folder: RunFolder) -> None:
    """Replace OMNCNN's trained last layer with an extreme learning machine's solution."""
    weights = read_weights(folder.best)
    if "machine" in weights.card.training:
        return
    model = weights.build()
    forward = backend.compile_forward(keras.Model(model.input, model.get_layer("hidden").output))
    arrays: list[np.ndarray] = []
    for example, count in (
        (task.example, min(task.order.epoch, _MOST_EXAMPLES)),
        (task.validation_example, len(task.validation)),
    ):
        parts = [
            (forward([weights.card.to_network(images.astype(np.float32))]), targets)
            for images, targets in pipeline.batches(example, 0, count, batch)
        ]
        arrays += map(np.concatenate, zip(*parts, strict=True))
    kernel = solve_head(*arrays)
    model.get_layer("logits").set_weights([kernel, np.zeros(kernel.shape[1])])
    top1 = 100 * float(np.mean((arrays[2] @ kernel).argmax(axis=1) == arrays[3].argmax(axis=1)))
    say(f"Solved the extreme learning machine: validation top1 {top1:.2f}")
    training = weights.card.training | {"machine": "solved", "validation": {"top1": top1}}
    Weights.of(model, replace(weights.card, training=training)).save(folder.best)
