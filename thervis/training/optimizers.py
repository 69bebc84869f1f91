"""The optimizers, and the learning-rate schedule."""

import math

import keras
from keras import ops

from thervis.backend import Tensor
from thervis.training.settings import Settings

_WARM_UP = 0.03  # of the run
_DECAY = 0.8  # of the run
_MOMENTUM = 0.9


class ConvMuon(keras.optimizers.Adam):
    """Muon for the wide convolutions, and Adam for everything else.

    Muon (Jordan et al. 2024) steps equally far in every direction of a kernel's momentum, which
    suits short runs. Keras's own Muon leaves convolutions to Adam.
    """

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        if not is_wide_kernel(variable):
            if len(variable.shape) == 4:
                # These layers read or write the image, and Adam moves all their inputs at once.
                learning_rate = learning_rate * min(8 / math.prod(variable.shape[:3]), 1)
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        self.assign(momentum, _MOMENTUM * momentum + gradient)
        ahead = ops.reshape(gradient + _MOMENTUM * momentum, (-1, variable.shape[-1]))
        # Scaled to the size of a typical Adam step, so that one learning rate serves both.
        step = _orthogonalise(ahead) * (0.2 * math.sqrt(max(ahead.shape)))
        self.assign_sub(variable, learning_rate * ops.reshape(step, variable.shape))


def is_wide_kernel(variable: Tensor) -> bool:
    return len(variable.shape) == 4 and variable.shape[2] >= 16 and variable.shape[3] >= 32


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards 1, by Muon's five Newton-Schulz iterations."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(_orthogonalise(ops.transpose(matrix)))
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-12)
    for _ in range(5):
        gram = ops.transpose(matrix) @ matrix
        matrix = 3.4445 * matrix + matrix @ (2.0315 * (gram @ gram) - 4.7750 * gram)
    return matrix


def make_optimizer(model: keras.Model, settings: Settings, policy: str) -> keras.Optimizer:
    """A built optimizer, so that a checkpoint can fill its variables."""
    is_muon = settings.optimizer == "muon"
    optimizer = (ConvMuon if is_muon else keras.optimizers.Adam)(
        float(settings.learning_rate),
        beta_2=0.99 if is_muon else 0.999,
        epsilon=1e-8,  # as in the authors' code
        weight_decay=settings.weight_decay or None,
        global_clipnorm=1.0 if is_muon else None,
        gradient_accumulation_steps=settings.accumulate if settings.accumulate > 1 else None,
    )
    narrow = [variable for variable in model.trainable_variables if not is_wide_kernel(variable)]
    optimizer.exclude_from_weight_decay(var_list=narrow)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_variables)
    return optimizer


def learning_rate(settings: Settings, progress: float, step: int) -> float:
    """The rate at `progress`, which runs from 0 to 1 over the budget."""
    if settings.schedule == "constant":
        return settings.learning_rate
    # Few steps fit in a short run's warm-up, so it lasts at least twenty.
    warm = min(max(progress / _WARM_UP, 0.05), (step + 1) / 20, 1)
    return settings.learning_rate * min(warm, max((1 - progress) / _DECAY, 0.002))
