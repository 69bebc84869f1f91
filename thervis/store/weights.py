"""Weights: a card and its tensors, read from a name, a file or a run folder."""

from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from thervis.errors import ThervisError, listed
from thervis.files import PathLike, refuse_web_page, require_file
from thervis.store.card import FORMAT_VERSION, Card
from thervis.store.legacy import is_legacy, read_legacy
from thervis.store.tensors import Tensors, read_tensors, write_tensors

if TYPE_CHECKING:
    import keras

SUFFIX = ".safetensors"
BEST = f"best{SUFFIX}"  # a run folder's weights


@dataclass(frozen=True)
class Weights:
    card: Card
    tensors: Tensors
    source: str = "the weights"

    @staticmethod
    def of(model: keras.Model, card: Card) -> Weights:
        return Weights(card, {name: np.array(v.numpy()) for name, v in variables(model).items()})

    def build(self) -> keras.Model:
        """The network with every variable filled."""
        model = build_with_backbone(self.card, self.source)
        self.fill(model)
        return model

    def fill(self, model: keras.Model, except_layer: str | None = None) -> None:
        wanted = variables(model)
        if missing := sorted(wanted.keys() - self.tensors.keys()):
            raise ThervisError(f"{self.source} lacks the tensor {listed(missing)}. Get it again.")
        if extra := sorted(self.tensors.keys() - wanted.keys()):
            raise ThervisError(
                f"{self.source} has the unused tensor {listed(extra)}. Get it again."
            )
        for name, variable in wanted.items():
            if name.partition("/")[0] == except_layer:
                continue
            tensor = self.tensors[name]
            if tensor.shape != tuple(variable.shape):
                raise ThervisError(
                    f"{self.source}: the tensor {name} has shape {tensor.shape}, but its layer "
                    f"needs {tuple(variable.shape)}. Get the file again."
                )
            if not np.isfinite(tensor).all():
                raise ThervisError(f"{self.source}: the tensor {name} holds NaN or infinity.")
            variable.assign(tensor.astype(np.float32))

    def as_float16(self) -> Weights:
        """Half the size. A tensor with values too large for float16 stays as it is."""
        most = np.finfo(np.float16).max
        halved = {
            name: tensor.astype(np.float16) if np.abs(tensor).max() <= most else tensor
            for name, tensor in self.tensors.items()
        }
        return replace(self, tensors=halved)

    def save(self, path: Path) -> None:
        write_tensors(path, self.tensors, self.card.to_dict())


def variables(model: keras.Model) -> dict[str, keras.Variable]:
    """Those that a weight file holds, which are all but a frozen backbone's."""
    kept = (layer for layer in model.layers if not layer.name.startswith(f"{model.name}_frozen_"))
    return {f"{layer.name}/{v.name}": v for layer in kept for v in layer.weights}


def build_with_backbone(card: Card, source: str = "The card") -> keras.Model:
    """The network with its frozen backbone filled, if it has one."""
    if card.backbone is None:
        return build_network(card, source)
    file = card.backbone.locate()  # First, so that a missing one fails without waiting for Keras.
    model = build_network(card, source)

    from thervis.models.dinov2 import fill_backbone

    fill_backbone(model, safetensors.numpy.load_file(file))
    return model


def build_network(card: Card, source: str = "The card") -> keras.Model:
    import thervis.backend  # noqa: F401  It imports Keras quietly.
    from thervis import baselines, models

    if card.is_fitted:
        raise ThervisError(f"{source} is fitted to each photo, so it has no network to use here.")
    builders = models.BUILDERS | baselines.BUILDERS
    if card.builder not in builders:
        raise ThervisError(f"{source} needs the unknown network {card.builder!r}. Upgrade thervis.")
    try:
        return builders[card.builder](**card.arguments)
    except (TypeError, ValueError, KeyError, IndexError) as error:
        reason = str(error).strip().splitlines()[0]
        raise ThervisError(
            f"{source} describes a network that cannot be built: {reason}"
        ) from error


def released() -> dict[str, Path]:
    """The weights that come with the package, by name."""
    folder = Path(str(resources.files("thervis.weights")))
    return {path.stem: path for path in sorted(folder.glob(f"*{SUFFIX}"))}


def locate(source: PathLike) -> Path:
    """The file behind a released name, a path or a run folder."""
    path, names = Path(source), released()
    if isinstance(source, str) and source in names:
        if (path / BEST).is_file():
            raise ThervisError(
                f"{source!r} names both released weights and a run folder here. Write ./{source} "
                f"for the run, or {names[source]} for the released weights."
            )
        return names[source]
    if path.is_dir():
        if not (path / BEST).is_file():
            raise ThervisError(f"{path} has no {BEST}. Give a run folder that has trained a while.")
        return path / BEST
    if not path.exists():
        raise ThervisError(
            f"There are no weights called {str(source)!r}. Give a weight file, a run folder, "
            f"or one of: {', '.join(names)}."
        )
    return path


def read_weights(source: PathLike) -> Weights:
    path = require_file(locate(source))
    refuse_web_page(path)
    if is_legacy(path):
        return Weights(*read_legacy(path), str(path))
    tensors, note = read_tensors(path, FORMAT_VERSION)
    try:
        return Weights(Card.from_dict(note), tensors, str(path))
    except (KeyError, TypeError) as error:
        raise ThervisError(f"{path} has no model card. From a run folder, use {BEST}.") from error
