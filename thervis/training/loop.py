"""The one training loop: it keeps the budget, validates, saves, resumes and reports."""

import math
import signal
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import islice

import numpy as np

from thervis import backend, progress
from thervis.data import pipeline
from thervis.data.examples import Example
from thervis.errors import ThervisError
from thervis.images.outputs import write_image
from thervis.interrupts import on_interrupt
from thervis.metrics.plots import plot_curves
from thervis.store.card import Card
from thervis.store.runs import Record, RunFolder
from thervis.store.weights import Weights
from thervis.training.distribution import Hosts
from thervis.training.optimizers import learning_rate
from thervis.training.settings import Settings
from thervis.training.steps import Learner, Step
from thervis.training.tasks import Outcome, TrainingTask

_ENDLESS = 2**62
_MOST_VALIDATIONS = 20


@dataclass(frozen=True)
class Phase:
    name: str
    until: float  # the share of the budget at which it ends
    step: Step


class Loop:
    """Trains the first of `learners`, through each of `phases` in turn."""

    def __init__(
        self,
        settings: Settings,
        task: TrainingTask,
        learners: Sequence[Learner],
        phases: Sequence[Phase],
        folder: RunFolder,
        hosts: Hosts,
    ) -> None:
        self.settings, self.task, self.phases, self.folder = settings, task, phases, folder
        self.learners, self.model, self.card = learners, learners[0].model, learners[0].card
        self.state = [variable for learner in learners for variable in learner.state]
        self.hosts = hosts
        self.record = self._restore()
        self._forward = backend.compile_forward(self.model)
        self._part = settings.batch // settings.accumulate
        self._steps = settings.steps
        if settings.epochs:
            self._steps = math.ceil(settings.epochs * task.order.epoch / settings.batch)
        # About every 100 steps or half a minute in a short run, and every epoch in the papers'.
        wanted = self._steps / 100 if self._steps else 2 * (settings.minutes or 0)
        self._validations = math.ceil(settings.epochs or min(wanted, _MOST_VALIDATIONS))

    @property
    def progress(self) -> float:
        if self._steps:
            return self.record.step / self._steps
        return min(self.record.seconds / (60 * (self.settings.minutes or 0)), 1)

    def run(self) -> None:
        record, hosts = self.record, self.hosts
        if record.finished:
            if hosts.is_chief:
                progress.say(f"{self.folder.path} has already finished, at step {record.step}.")
            return
        if record.step:
            progress.say(f"Resuming at step {record.step}.")
        compiled: set[str] = set()
        self._saved_at = ticked_at = time.monotonic()
        with closing(self.parts()) as parts, _deferred_interrupt() as stop, progress.bar() as bar:
            meter = bar.add_task("Training", total=1)
            while not record.finished:
                phase, checks_due = self._phase(), self._checks_due()
                self._take_step(phase, list(islice(parts, self.settings.accumulate)))
                now = time.monotonic()
                if phase.name in compiled:  # A step's first call is mostly compilation.
                    record.seconds += now - ticked_at
                compiled.add(phase.name)
                ticked_at = now
                # The chief's clock sets the rate, the phase and the end. Any host can stop the run.
                clocks, stops = zip(*hosts.exchange((record.seconds, stop.is_set())), strict=True)
                record.seconds, is_stopping = clocks[0], any(stops)
                bar.update(meter, completed=self.progress, description=f"Step {record.step}")

                record.finished = self.progress >= 1 and phase is self.phases[-1]
                if hosts.is_chief:
                    is_check = record.finished or self._checks_due() > checks_due
                    self._keep(is_check, is_stopping, is_logged=bar.disable)
                if is_stopping and not record.finished:
                    hosts.wait()
                    progress.say(f"Stopped at step {record.step}. The same command resumes.")
                    raise KeyboardInterrupt

    def parts(self) -> Generator[Example]:
        """This host's share of each part of each batch, from the current step on."""
        share = self.hosts.share(self._part)

        def example(number: int) -> Example:
            part, place = divmod(number, len(share))
            return self.task.example(part * self._part + share[place])

        start = self.record.step * self.settings.accumulate * len(share)
        return pipeline.batches(example, start, _ENDLESS, len(share))

    def _restore(self) -> Record:
        record = self.folder.restore_checkpoint(self.state)
        self.hosts.copy_from_chief(self.state)
        return Record(**self.hosts.exchange(asdict(record))[0])

    def _keep(self, is_check: bool, is_stopping: bool, is_logged: bool) -> None:
        """Validate and save, if it is time."""
        now = time.monotonic()
        if is_check:
            self._validate()
        if is_check or is_stopping or now - self._saved_at >= self.settings.checkpoint_seconds:
            self._require_finite_weights()
            self.folder.save_checkpoint(self.record, self.state)
            self._saved_at = now
            if is_logged and not is_check:  # A log has no bar to watch.
                self._report("saved")

    def _phase(self) -> Phase:
        # Looking at where a step ends gives even the shortest run a step of its last phase.
        reached = (self.record.step + 1) / self._steps if self._steps else self.progress
        return next((phase for phase in self.phases if reached <= phase.until), self.phases[-1])

    def _checks_due(self) -> int:
        return min(int(self.progress * self._validations), self._validations - 1)

    def _take_step(self, phase: Phase, parts: Sequence[tuple[np.ndarray, ...]]) -> None:
        record = self.record
        if phase.name != record.phase:
            # The weights that a run delivers come from its last phase.
            record.phase, record.best = phase.name, None
        rate = learning_rate(self.settings, self.progress, record.step)
        for learner in self.learners:
            learner.optimizer.learning_rate = rate
        losses = phase.step(parts)
        record.step += 1
        if not all(map(math.isfinite, losses.values())):
            raise self._diverged()
        for name, loss in losses.items():
            total, count = record.loss_sums.get(name, (0.0, 0))
            record.loss_sums[name] = total + loss, count + 1

    def _validate(self) -> None:
        record = self.record
        self._require_finite_weights()
        verdict = self.task.judge(islice(self._outcomes(), len(self.task.validation)))
        record.history.append(
            {
                "step": record.step,
                "epoch": round(record.step * self.settings.batch / self.task.order.epoch, 3),
                "minutes": round(record.seconds / 60, 2),
                "phase": record.phase,
                **{name: total / count for name, (total, count) in record.loss_sums.items()},
                **{f"validation_{name}": score for name, score in verdict.scores.items()},
            }
        )
        record.loss_sums = {}
        if record.best is None or verdict.rank > record.best:
            record.best = verdict.rank
            Weights.of(self.model, self._card_now(verdict.scores)).save(self.folder.best)
        write_image(self.folder.samples / f"step-{record.step:07}.png", verdict.picture)
        plot_curves(record.history, self.folder.curves)
        scores = ", ".join(f"{name} {score:.2f}" for name, score in verdict.scores.items())
        self._report(f"validation {scores}")

    def _report(self, news: str) -> None:
        record, done = self.record, self.progress
        left = f"; {record.seconds * (1 / done - 1) / 60:.1f} min left" if record.seconds else ""
        progress.say(f"Step {record.step} ({done:.0%}, {record.phase}): {news}{left}")

    def _outcomes(self) -> Iterator[Outcome]:
        # The last batch wraps around, so that every batch has the shape that was compiled.
        stop = math.ceil(len(self.task.validation) / self._part) * self._part
        for batch in pipeline.batches(self.task.validation_example, 0, stop, self._part):
            outputs = self._forward(
                [self.card.to_network(x.astype(np.float32)) for x in batch[:-1]]
            )
            if not np.isfinite(outputs).all():
                raise self._diverged()
            yield from zip(*batch, outputs, strict=True)

    def _card_now(self, scores: dict[str, float]) -> Card:
        spent = {"steps": self.record.step, "minutes": round(self.record.seconds / 60, 2)}
        return replace(self.card, training=self.card.training | spent | {"validation": scores})

    def _require_finite_weights(self) -> None:
        variables = (variable for learner in self.learners for variable in learner.model.weights)
        if not all(np.isfinite(variable.numpy()).all() for variable in variables):
            raise self._diverged()

    def _diverged(self) -> ThervisError:
        kept = "The last good checkpoint is kept. " if self.folder.last.exists() else ""
        place = f" in {self.folder.path}" if self.hosts.is_chief else ""
        return ThervisError(
            f"Training{place} stopped: NaN or infinity at step {self.record.step}. "
            f"{kept}Start a new run with a lower learning_rate."
        )


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that the step in hand can finish and be saved."""
    interrupted = threading.Event()

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with on_interrupt(note):
        yield interrupted
