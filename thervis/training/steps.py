"""Training steps, written as their algorithms. Keras alone does the arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import keras
import numpy as np
from keras import ops

from thervis import backend
from thervis.backend import Replicas, Tensor, Variables
from thervis.baselines.protocols import Game
from thervis.data.examples import Example
from thervis.store.card import Card
from thervis.training.convolutions import cheapened
from thervis.training.settings import Settings

type Losses = dict[str, Tensor]
type Loss = Callable[[Tensor, Tensor], Tensor]
type Objective = Callable[..., tuple[Tensor, Losses]]  # a batch's loss, and what to report
type Update = Callable[..., Losses]


class Step(Protocol):
    """One update from one batch, which comes in parts if gradients are accumulated."""

    state: Variables

    def __call__(self, parts: Sequence[Example]) -> dict[str, float]: ...


class Learner:
    """A network with its optimizer. It gives logits in place of probabilities."""

    def __init__(
        self,
        model: keras.Model,
        optimizer: keras.Optimizer,
        card: Card,
        replicas: Replicas | None = None,
    ) -> None:
        self.model = model
        self.optimizer = optimizer
        self.card = card
        self.state = [*model.variables, *optimizer.variables]
        self._replicas = replicas
        for layer in model.layers if replicas else ():
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = True  # It sees the examples of all the devices.
        self._network = model
        if model.layers[-1].name == "probabilities":
            self._network = keras.Model(model.input, model.layers[-1].input)
        if backend.name() == "tensorflow" and backend.device().name == "CPU":
            self._network = cheapened(self._network)

    def __call__(self, *inputs: Tensor, training: bool) -> Tensor:
        output = self._network(list(inputs) if len(inputs) > 1 else inputs[0], training=training)
        return ops.cast(output, "float32")

    def scaled(self, levels: Tensor) -> Tensor:
        return self.card.to_network(ops.cast(levels, "float32"))

    def descent(self, objective: Objective, state: Variables) -> Update:
        """An update that moves this network's weights, and no others, down the objective."""
        weights = self.model.trainable_variables

        def scaled_objective(*batch: Tensor) -> tuple[Tensor, Losses]:
            loss, reported = objective(*batch)
            return self.optimizer.scale_loss(loss), reported

        def update(*batch: Tensor) -> Losses:
            if self._replicas:
                reported, slopes = self._replicas.gradients(scaled_objective, batch, weights, state)
            else:
                reported, slopes = backend.gradients(
                    partial(scaled_objective, *batch), weights, state
                )
            self.optimizer.apply(slopes, weights)
            return reported

        return backend.compile_step(update, state)


class SupervisedStep:
    """Descend a loss between the network's output and the batch's last array."""

    def __init__(self, learner: Learner, loss: Loss, name: str) -> None:
        def objective(*batch: Tensor) -> tuple[Tensor, Losses]:
            value = loss(batch[-1], learner(*map(learner.scaled, batch[:-1]), training=True))
            return value, {name: value}

        self.state: Variables = learner.state
        self._update = learner.descent(objective, self.state)

    def __call__(self, parts: Sequence[Example]) -> dict[str, float]:
        return _mean_losses(self._update, parts)


class AdversarialStep:
    """The authors' three updates: the discriminator on real, then on fake, then the generator."""

    def __init__(self, generator: Learner, discriminator: Learner, settings: Settings) -> None:
        # The authors draw these soft labels once for the whole run.
        rng = np.random.default_rng(settings.seed)
        real, fake, hoped = rng.uniform((0.8, 0, 0.8), (1, 0.2, 1)).tolist()
        pixel_loss = make_pixel_loss(settings, generator.card)

        def judge(images: Tensor, label: float, training: bool) -> Tensor:
            logits = discriminator(images, training=training)
            labels = ops.full_like(logits, label)
            return ops.mean(ops.binary_crossentropy(labels, logits, from_logits=True))

        def on_real(degraded: Tensor, target: Tensor) -> tuple[Tensor, Losses]:
            loss = judge(generator.scaled(target), real, training=True)
            return loss, {"discriminator_real_loss": loss}

        def on_fake(degraded: Tensor, target: Tensor) -> tuple[Tensor, Losses]:
            restored = generator(generator.scaled(degraded), training=False)
            loss = judge(ops.stop_gradient(restored), fake, training=True)
            return loss, {"discriminator_fake_loss": loss}

        def of_generator(degraded: Tensor, target: Tensor) -> tuple[Tensor, Losses]:
            restored = generator(generator.scaled(degraded), training=True)
            pixel, adversarial = pixel_loss(target, restored), judge(restored, hoped, False)
            loss = settings.pixel_weight * pixel + adversarial
            if settings.recipe == "tuned":  # Keep the gradients' scale from the pixel phase.
                loss = loss / settings.pixel_weight
            return loss, {"pixel_loss": pixel, "adversarial_loss": adversarial}

        self.state: Variables = [*generator.state, *discriminator.state]
        self.updates = [
            discriminator.descent(on_real, self.state),
            discriminator.descent(on_fake, self.state),
            generator.descent(of_generator, self.state),
        ]

    def __call__(self, parts: Sequence[Example]) -> dict[str, float]:
        return _in_turn(self.updates, parts)


class GameStep:
    """A comparison GAN's updates: its critic, perhaps several times, and then its generator."""

    def __init__(
        self, generator: Learner, critic: Learner, game: Game, features: keras.Model | None
    ) -> None:
        def judge(images: Tensor) -> Tensor:
            return critic(images, training=True)

        def perceive(images: Tensor) -> Tensor:
            return images if features is None else features(images, training=False)

        def of_critic(degraded: Tensor, target: Tensor) -> tuple[Tensor, Losses]:
            fake = ops.stop_gradient(generator(generator.scaled(degraded), training=True))
            # Golden-ratio steps spread evenly, and a resumed run draws the same numbers.
            draw = ops.cast(critic.optimizer.iterations % 4181, "float32") * 0.618034 % 1
            loss = game.critic_loss(judge, generator.scaled(target), fake, draw)
            return loss, {"critic_loss": loss}

        def of_generator(degraded: Tensor, target: Tensor) -> tuple[Tensor, Losses]:
            fake = generator(generator.scaled(degraded), training=True)
            loss = game.generator_loss(judge, perceive, generator.scaled(target), fake)
            return loss, {"generator_loss": loss}

        self.state: Variables = [*generator.state, *critic.state]
        self.updates = [critic.descent(of_critic, self.state)] * game.critic_steps
        self.updates.append(generator.descent(of_generator, self.state))

    def __call__(self, parts: Sequence[Example]) -> dict[str, float]:
        return _in_turn(self.updates, parts)


def cross_entropy(target: Tensor, logits: Tensor) -> Tensor:
    return ops.mean(ops.categorical_crossentropy(target, logits, from_logits=True))


def make_pixel_loss(settings: Settings, card: Card) -> Loss:
    """A loss between a target in grey levels and the network's output, on a scale of 0 to 1."""

    def loss(target: Tensor, output: Tensor) -> Tensor:
        error = (card.from_network(output) - ops.cast(target, "float32")) / 255
        mse = ops.mean(ops.square(error), axis=(1, 2, 3))
        if settings.pixel_loss == "mse":
            return ops.mean(mse)
        # PSNR, negated and rescaled. Flat patches would rule it, so it levels off past 43 dB.
        return ops.mean(ops.log1p(mse / 5e-5))

    return loss


def _in_turn(updates: Sequence[Update], parts: Sequence[Example]) -> dict[str, float]:
    return {name: loss for update in updates for name, loss in _mean_losses(update, parts).items()}


def _mean_losses(update: Update, parts: Sequence[Example]) -> dict[str, float]:
    results = [update(*part) for part in parts]
    return {name: sum(float(one[name]) for one in results) / len(results) for name in results[0]}
