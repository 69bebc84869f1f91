"""Putting a run's networks, optimizers and steps together."""

from dataclasses import replace

import keras

from thervis import backend
from thervis.data.splits import Split
from thervis.models import BUILDERS
from thervis.models.blocks import dtype_policy
from thervis.models.starts import STARTS
from thervis.store.card import Card
from thervis.store.runs import RunFolder
from thervis.store.weights import Weights, build_network
from thervis.training import steps
from thervis.training.loop import Loop, Phase
from thervis.training.optimizers import make_optimizer
from thervis.training.recipes import NETWORKS
from thervis.training.settings import Settings
from thervis.training.tasks import Classification, Restoration


class Assembly:
    def __init__(
        self, settings: Settings, card: Card, policy: str, parent: Weights | None = None
    ) -> None:
        self.settings, self.card, self._policy = settings, card, policy
        keras.utils.set_random_seed(settings.seed)
        if policy == "float32":
            backend.use_full_float32()
        self.learners = [self._main_learner(parent)]
        self.phases = self._phases()

    def loop(self, split: Split, folder: RunFolder) -> Loop:
        kind = Classification if self.card.task == "classify" else Restoration
        task = kind(self.settings, self.card, split, folder.cache)
        return Loop(self.settings, task, self.learners, self.phases, folder)

    def _main_learner(self, parent: Weights | None) -> steps.Learner:
        with dtype_policy(self._policy):
            model = build_network(self.card)
        if parent:
            parent.fill(model, "logits" if parent.card.classes != self.card.classes else None)
        elif self.settings.recipe == "tuned":
            STARTS[self.card.builder](model)
        return steps.Learner(model, make_optimizer(model, self.settings, self._policy), self.card)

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
            phases.append(
                Phase("adversarial", 1, steps.AdversarialStep(main, self.learners[1], settings))
            )
        return phases

    def _discriminator(self, builder: str) -> steps.Learner:
        channels = {"channels": 1} if self.card.streams == ("thermal",) else {}
        with dtype_policy(self._policy):
            model = BUILDERS[builder](self.settings.size, **channels)
        plain = replace(self.settings, optimizer="adam", weight_decay=0)
        return steps.Learner(model, make_optimizer(model, plain, self._policy), self.card)
