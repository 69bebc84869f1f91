"""Every setting of a training run. Unknown names and impossible values are refused."""

import difflib
import math
from dataclasses import asdict, dataclass, fields
from types import NoneType, UnionType
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

from thervis.data.blur import Style, check_blur
from thervis.data.degradation import Degradation
from thervis.data.layout import Kind
from thervis.data.transforms import Filter
from thervis.errors import ThervisError


@dataclass(frozen=True)
class Settings:
    """docs/training.md explains each field. The defaults are those that all the papers share."""

    network: str
    data: list[str]
    recipe: Literal["tuned", "paper"] = "tuned"
    start_from: str | None = None
    seed: int = 0

    # The budget: one of these three.
    minutes: float | None = None
    steps: int | None = None
    epochs: float | None = None

    # The split.
    fold: int = 0
    folds: int = 2
    validation: float = 0.1
    split_by: Literal["group", "image"] = "group"
    split: str | None = None

    # The network.
    size: int = 300
    width: float | None = None
    blocks: int | None = None
    dropout: float | None = None
    tiled: bool = True
    rbrb: bool = True
    upscale: Literal["plant-sr", "bicubic", "done", "none"] = "plant-sr"
    visible_upscaler: str = "plant-sr-visible"
    thermal_upscaler: str = "plant-sr-thermal"
    pretrained: bool = True
    reads: Kind | None = None

    # The examples.
    style: Style = "published"
    length: float = 30
    shake: float = 0.005
    filter: Filter = "area"
    variety: float = 0
    blurred_share: float = 0
    least_area: float = 1
    relight: float = 0
    mixed_share: float = 0
    label_smoothing: float = 0

    # The optimisation.
    batch: int = 8
    accumulate: int = 1
    precision: Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"] = "float32"
    optimizer: Literal["adam", "muon"] = "adam"
    learning_rate: float = 1e-4
    weight_decay: float = 0
    schedule: Literal["constant", "decay"] = "constant"
    pixel_loss: Literal["mse", "psnr"] = "mse"
    pixel_weight: float = 100
    adversarial_share: float = 1

    validation_images: int | None = None
    checkpoint_seconds: float = 60
    compiled: bool = True

    @property
    def degradation(self) -> Degradation:
        return Degradation(self.style, self.length, self.shake, self.filter)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(Settings).items():
            if not _is_a(value := getattr(self, name), kind):
                raise ThervisError(f"The setting {name} must be {_describe(kind)}, not {value!r}.")
        for names, wanted, holds in _RANGES:
            for name in names.split():
                if (value := getattr(self, name)) is not None and not holds(value):
                    raise ThervisError(f"The setting {name} must be {wanted}, not {value}.")
        check_blur(self.style, self.length, self.shake)
        if sum(budget is not None for budget in (self.minutes, self.steps, self.epochs)) != 1:
            raise ThervisError("Give just one of minutes, steps and epochs.")
        if self.batch % self.accumulate:
            raise ThervisError(f"accumulate = {self.accumulate} must divide batch = {self.batch}.")


_RANGES = (
    (
        "minutes steps epochs size batch accumulate learning_rate pixel_weight validation_images",
        "above 0",
        lambda value: 0 < value < math.inf,
    ),
    (
        "fold blocks weight_decay relight checkpoint_seconds",
        "0 or more",
        lambda v: 0 <= v < math.inf,
    ),
    ("seed", "from 0 to 2**32 - 1", lambda value: 0 <= value < 2**32),
    ("width", "above 0 and at most 4", lambda value: 0 < value <= 4),
    ("folds", "2 or more", lambda value: value >= 2),
    ("validation", "between 0 and 1", lambda value: 0 < value < 1),
    (
        "dropout variety blurred_share least_area mixed_share label_smoothing adversarial_share",
        "from 0 to 1",
        lambda value: 0 <= value <= 1,
    ),
)


def check_names(values: dict[str, Any]) -> None:
    known = [one.name for one in fields(Settings)]
    for name in sorted(values.keys() - set(known)):
        close = difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else "docs/training.md lists them."
        raise ThervisError(f"There is no setting called {name!r}. {hint}")


def _is_a(value: object, kind: Any) -> bool:
    if isinstance(kind, TypeAliasType):
        return _is_a(value, kind.__value__)
    origin, options = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in options
    if origin in (Union, UnionType):
        return any(_is_a(value, option) for option in options)
    if origin is list:
        return isinstance(value, list) and all(_is_a(one, options[0]) for one in value)
    return type(value) is kind or (kind is float and type(value) is int)


def _describe(kind: Any) -> str:
    if isinstance(kind, TypeAliasType):
        return _describe(kind.__value__)
    if get_origin(kind) is Literal:
        return " or ".join(get_args(kind))
    if NoneType in get_args(kind):
        return _describe(get_args(kind)[0])
    names = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    return names.get(kind, "a list of folders")
