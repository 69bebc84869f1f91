"""How large the experiments are, and how a scale turns a paper's design into runs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from thervis.data.blur import Style
from thervis.data.degradation import Degradation
from thervis.data.transforms import TILE
from thervis.experiments.reproduction.plan import Given, Images, Measure, Row, Run, Subset
from thervis.training.recipes import NETWORKS, resolve

type Values = Mapping[str, Any]

# Shares of a scale's examples.
_MINOR_SHARE = 1 / 5
_SEARCH_SHARE = 1 / 16


@dataclass(frozen=True)
class Scale:
    name: str
    style: Style = "natural"
    split_by: Literal["group", "image"] = "group"
    # By task, for a paper's main question. Unlike minutes, these mean the same on every machine.
    examples: Mapping[str, int] = field(default_factory=dict)
    minor_folds: int | None = None  # for everything else, if not all
    settings: Mapping[str, Values] = field(default_factory=dict)  # by "all", task or network
    tile: int = TILE  # the side of the images that are upscaled for classifiers
    per_class: int | None = None  # the most training images, and three times the validation ones
    cropped_per_class: int | None = None  # the most groups of photos in the leakage experiment
    headline_tests: int | None = None
    minor_tests: int | None = None
    fitted_tests: int = 112  # in tables with a method that is fitted to each photo

    @property
    def may_download(self) -> bool:
        return bool(self.settings.get("all", {}).get("pretrained", True))


_SMOKE = Scale(
    "smoke",
    minor_folds=1,
    settings={
        "all": {"width": 0.05, "batch": 2, "validation_images": 2, "pretrained": False}
        | {"optimizer": "adam", "precision": "float32", "compiled": False, "steps": 2},
        "deblur": {"size": 32, "adversarial_share": 0},
        "upscale": {"size": 24, "adversarial_share": 0},
        "classify": {"size": 76},
        "deblurgan": {"blocks": 1, "adversarial_share": 0.5},
        "rrdb-gan": {"blocks": 1, "adversarial_share": 0.5},
    },
    tile=128,
    per_class=1,
    cropped_per_class=3,
    headline_tests=4,
    minor_tests=4,
    fitted_tests=2,
)
_CPU = Scale(
    "cpu",
    examples={"deblur": 20_000, "classify": 16_000},
    minor_folds=1,
    settings={"compact-deblur": {"size": 64}},
    cropped_per_class=16,
    minor_tests=280,
    fitted_tests=28,
)
_PAPER = Scale("paper", "published", "image", settings={"all": {"recipe": "paper"}})

SCALES = {
    ("deblurring", "smoke"): _SMOKE,
    ("deblurring", "cpu"): _CPU,
    ("deblurring", "paper"): _PAPER,
    ("super-resolution", "smoke"): _SMOKE,
    ("super-resolution", "cpu"): replace(
        _CPU,
        examples={"upscale": 13_000, "classify": 12_000},
        settings={"classify": {"size": 128}, "compact-sr-visible": {"size": 72}},
        tile=128,
        per_class=12,
        headline_tests=140,
        minor_tests=140,
    ),
    ("super-resolution", "paper"): _PAPER,
}


@dataclass(frozen=True)
class Designer:
    """Makes a paper's runs and rows at one scale."""

    scale: Scale
    folds: int
    given: Mapping[str, Given]

    @property
    def degradation(self) -> Degradation:
        return Degradation(self.scale.style)

    def images(self, fold: int) -> Images:
        return Images(fold, self.scale.split_by)

    def subset(self, most: int | None) -> Subset:
        return Subset(most, tuple(self.given[name] for name in sorted(self.given)))

    def row(self, label: str, measure: Callable[[Images], Measure], headline: bool = False) -> Row:
        folds = self.folds if headline else self.scale.minor_folds or self.folds
        return Row(label, tuple(measure(self.images(fold)) for fold in range(folds)))

    def run(
        self, network: str, images: Images, headline: bool, usual: Values, **variation: Any
    ) -> Run:
        """`variation` holds what departs from the paper's own model, which weights can replace."""
        scale, trainable = self.scale, NETWORKS[network]
        values = {**scale.settings.get("all", {}), **scale.settings.get(trainable.task, {})}
        values |= scale.settings.get(network, {})
        if network == "plant-mc":
            values["size"] = scale.tile
        if "width" not in trainable.options:
            values.pop("width", None)
        values |= {**usual, **variation}
        if scale.examples and "minutes" in trainable.tuned:  # The others are fitted, not trained.
            share = 1 if headline else _SEARCH_SHARE if "batch" in variation else _MINOR_SHARE
            batch = resolve(network, data=["."], **values).batch
            values["steps"] = math.ceil(share * scale.examples[trainable.task] / batch)
        if trainable.paper is None:  # Our own networks have only the tuned recipe.
            values.pop("recipe", None)
        is_plain = not (variation or images.open_data or images.cropped)
        given = self.given.get(network) if is_plain and images.split_by == scale.split_by else None
        return Run(network, images, tuple(sorted(values.items())), given)

    def paper_recipe(self, network: str) -> Values:
        """The published recipe, on the patches and within the budget that this scale affords."""
        if self.scale.name == "paper":
            return {}
        size = self.scale.settings.get(NETWORKS[network].task, NETWORKS[network].tuned)["size"]
        return {"recipe": "paper", "size": size, "adversarial_share": 1}
