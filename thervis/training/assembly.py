"""Putting a run's networks, optimizers and steps together."""

from dataclasses import replace
from pathlib import Path

import keras

from thervis import backend, baselines, models
from thervis.baselines import vgg
from thervis.data.splits import Split
from thervis.models.blocks import dtype_policy
from thervis.models.starts import STARTS
from thervis.store.card import Card
from thervis.store.runs import RunFolder
from thervis.store.weights import Weights, build_network
from thervis.training import steps
from thervis.training.distribution import ALONE, Hosts
from thervis.training.loop import Loop, Phase
from thervis.training.optimizers import make_optimizer
from thervis.training.recipes import NETWORKS
from thervis.training.settings import Settings
from thervis.training.tasks import make_task


class Assembly:
    def __init__(
        self,
        settings: Settings,
        card: Card,
        policy: str,
        parent: Weights | None = None,
        backbone: Path | None = None,
        hosts: Hosts = ALONE,
    ) -> None:
        self.settings, self.card, self._policy = settings, card, policy
        self._backbone, self._hosts = backbone, hosts
        self.replicas = hosts.replicas(settings.batch // settings.accumulate)
        keras.utils.set_random_seed(settings.seed)
        if policy == "float32":
            backend.use_full_float32()
        self.learners = [self._main_learner(parent)]
        self.phases = self._phases()

    def loop(self, split: Split, folder: RunFolder) -> Loop:
        task = make_task(self.settings, self.card, split, folder.cache)
        return Loop(self.settings, task, self.learners, self.phases, folder, self._hosts)

    def _main_learner(self, parent: Weights | None) -> steps.Learner:
        with dtype_policy(self._policy):
            model = build_network(self.card)
        if parent:
            parent.fill(model, "logits" if parent.card.classes != self.card.classes else None)
        else:
            if self.settings.recipe == "tuned":
                (STARTS | baselines.STARTS)[self.card.builder](model)
            if self._backbone:
                vgg.fill(model, self._backbone)
        return self._learner(model, self.settings)

    def _phases(self) -> list[Phase]:
        settings, main = self.settings, self.learners[0]
        if self.card.task == "classify":
            return [Phase("supervised", 1, steps.SupervisedStep(main, steps.cross_entropy, "loss"))]
        builder = NETWORKS[settings.network].discriminator
        adversarial_share = settings.adversarial_share if builder else 0
        phases = []
        if adversarial_share < 1:
            step = steps.SupervisedStep(
                main, steps.make_pixel_loss(settings, self.card), "pixel_loss"
            )
            phases.append(Phase("pixel", 1 - adversarial_share, step))
        if builder and adversarial_share:
            self.learners.append(self._discriminator(builder))
            phases.append(Phase("adversarial", 1, self._adversarial_step(*self.learners)))
        return phases

    def _adversarial_step(self, generator: steps.Learner, critic: steps.Learner) -> steps.Step:
        game = baselines.GAMES.get(self.card.builder)
        if game is None:
            return steps.AdversarialStep(generator, critic, self.settings)
        features = self._backbone and vgg.features(game.feature_convolutions, self._backbone)
        return steps.GameStep(generator, critic, game, features)

    def _discriminator(self, builder: str) -> steps.Learner:
        options: dict[str, float] = {"width": self.settings.width or 1}
        if self.card.streams == ("thermal",):
            options["channels"] = 1
        with dtype_policy(self._policy):
            model = (models.BUILDERS | baselines.BUILDERS)[builder](self.settings.size, **options)
        return self._learner(model, replace(self.settings, optimizer="adam", weight_decay=0))

    def _learner(self, model: keras.Model, settings: Settings) -> steps.Learner:
        optimizer = make_optimizer(model, settings, self._policy)
        return steps.Learner(model, optimizer, self.card, self.replicas)
