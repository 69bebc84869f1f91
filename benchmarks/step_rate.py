"""Images per second of each network's training step, at the paper's size and batch.

Each step runs in the device's fastest precision. Its first losses are shown beside those of the
same step in float32, from the same start.
"""

import sys
import time

import numpy as np

from thervis import backend
from thervis.training.assembly import Assembly
from thervis.training.cards import new_card
from thervis.training.recipes import resolve

SECONDS = 3


def prepare(network, policy):
    """A compiled step with a batch for it, and the losses of its first call."""
    settings = resolve(network, data=["."], recipe="paper")
    assembly = Assembly(settings, new_card(settings), policy)
    model, rng = assembly.learners[0].model, np.random.default_rng(0)

    def images(side, channels):
        return rng.integers(256, size=(settings.batch, side, side, channels), dtype=np.uint8)

    if assembly.card.task == "classify":
        labels = np.eye(model.output.shape[-1], dtype=np.float32)[: settings.batch]
        batch = (*(images(*one.shape[2:]) for one in model.inputs), labels)
    else:
        target = images(settings.size, model.input.shape[-1])
        batch = (target[:, ::3, ::3].copy() if assembly.card.task == "upscale" else target), target
    step = assembly.phases[-1].step
    return step, batch, step([batch])


def rate(step, batch):
    step([batch])
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        step([batch])
        steps += 1
    return steps * len(batch[0]) / (time.perf_counter() - start)


def main(networks):
    device = backend.device()
    print(f"{device.name}, {backend.name()}, {device.fastest_policy}")
    for network in networks:
        step, batch, losses = prepare(network, device.fastest_policy)
        print(f"{network}: {rate(step, batch):.1f} images/s")
        for name, exact in prepare(network, "float32")[2].items():
            print(f"  {name}: {losses[name]:.4f}, and {exact:.4f} in float32")


if __name__ == "__main__":
    main(sys.argv[1:] or ["pi-nmd", "pi-clas", "plant-sr-visible", "plant-mc"])
