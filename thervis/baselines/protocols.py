"""What a comparison method gives the trainer when plain supervised steps will not do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from thervis.backend import Tensor

type Network = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Game:
    """A GAN's own losses, on images from -1 to 1. `draw` is a new number in 0 to 1 each step."""

    critic_loss: Callable[[Network, Tensor, Tensor, Tensor], Tensor]  # critic, real, fake, draw
    generator_loss: Callable[[Network, Network, Tensor, Tensor], Tensor]  # critic, features, ...
    critic_steps: int  # for each step of the generator
    feature_convolutions: int  # how deep in VGG16 the perceptual loss looks


class Fitter(Protocol):
    """A deblurring method that learns nothing in advance and is fitted to each photo."""

    def estimates(self, photo: np.ndarray, stops: list[int]) -> Iterator[np.ndarray]:
        """The sharp photo, in grey levels, after each of these rising numbers of iterations."""
        ...
