import keras
import numpy as np
import pytest
from keras import layers

from thervis.models.blocks import decision, dtype_policy
from thervis.store.card import Card
from thervis.training import steps
from thervis.training.optimizers import make_optimizer
from thervis.training.settings import Settings

CARD = Card("deblur", "toy", {})
RNG = np.random.default_rng(0)
BATCH = tuple(RNG.integers(256, size=(2, 4, 8, 8, 3), dtype="u1"))


def learner(settings, kind="generator", policy="float32", normalised=True):
    keras.utils.set_random_seed(0)
    with dtype_policy(policy):
        image = keras.Input((8, 8, 3))
        x = layers.Conv2D(32, 3, padding="same")(layers.Conv2D(16, 3, padding="same")(image))
        if kind == "discriminator":
            x = decision(layers.Flatten()(x), 1, "sigmoid")
        else:
            x = layers.Dropout(0.5)(layers.BatchNormalization()(x)) if normalised else x
            x = layers.Conv2D(3, 1, dtype="float32")(x)
        model = keras.Model(image, x)
    return steps.Learner(model, make_optimizer(model, settings, policy), CARD)


def pixel_step(one, settings):
    return steps.SupervisedStep(one, steps.make_pixel_loss(settings, CARD), "loss")


def values(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def test_each_adversarial_update_moves_its_own_network_only():
    settings = Settings("toy", ["data"], steps=1, recipe="paper")
    generator, discriminator = learner(settings), learner(settings, "discriminator")
    watched = [
        discriminator.model.weights,
        generator.model.trainable_weights,
        generator.model.non_trainable_weights,  # batch norm's statistics
    ]
    moved = []
    for update in steps.AdversarialStep(generator, discriminator, settings).updates:
        before = [values(variables) for variables in watched]
        update(*BATCH)
        moved.append(
            [(values(now) != then).any() for now, then in zip(watched, before, strict=True)]
        )
    assert moved == [[True, False, False], [True, False, False], [False, True, True]]


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_accumulated_parts_equal_the_whole_batch(optimizer):
    results = []
    for accumulate in (1, 2):
        settings = Settings("toy", ["data"], steps=2, optimizer=optimizer, accumulate=accumulate)
        one = learner(settings, normalised=False)
        start, step = values(one.model.weights), pixel_step(one, settings)
        for _ in range(2):
            step(list(zip(*(np.split(array, accumulate) for array in BATCH), strict=True)))
        results.append(values(one.model.weights) - start)
    assert np.linalg.norm(results[1] - results[0]) < 0.01 * np.linalg.norm(results[0])


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_steps_learn_in_every_precision(policy):
    if policy == "mixed_float16" and keras.backend.backend() == "jax":
        pytest.skip("Loss scaling needs TensorFlow.")
    settings = Settings("toy", ["data"], steps=1, optimizer="muon", learning_rate=0.02)
    one = learner(settings, policy=policy)
    assert isinstance(one.optimizer, keras.optimizers.LossScaleOptimizer) == (
        policy == "mixed_float16"
    )
    step = pixel_step(one, settings)
    losses = [step([BATCH])["loss"] for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    assert {variable.dtype for variable in one.model.weights} == {"float32"}


def test_dropout_draws_anew_at_each_step():
    settings = Settings("toy", ["data"], steps=1, learning_rate=1e-20)
    step = pixel_step(learner(settings), settings)
    assert step([BATCH]) != step([BATCH])
