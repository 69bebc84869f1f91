"""How large the experiments are, and how a scale turns a paper's design into runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from thervis.data.blur import Style
from thervis.data.degradation import Degradation
from thervis.data.transforms import TILE
from thervis.experiments.reproduction.plan import Given, Images, Measure, Row, Run, Subset
from thervis.training.recipes import NETWORKS

type Values = Mapping[str, Any]


@dataclass(frozen=True)
class Scale:
    name: str
    style: Style = "natural"
    split_by: Literal["group", "image"] = "group"
    headline: Values = field(default_factory=dict)  # the budget for a paper's main question
    minor: Values = field(
        default_factory=dict
    )  # and for everything else, on one fold if it differs
    settings: Mapping[str, Values] = field(default_factory=dict)  # by "all", task or network
    tile: int = TILE  # the side of the images that are upscaled for classifiers
    per_class: int | None = None  # the most training images, and three times the validation ones
    cropped_per_class: int | None = None  # the most groups of photos in the leakage experiment
    headline_tests: int | None = None
    minor_tests: int | None = None
    fitted_tests: int = 112  # in tables with a method that is fitted to each photo


_SMOKE = Scale(
    "smoke",
    headline={"steps": 2},
    minor={"steps": 2},
    settings={
        "all": {"width": 0.05, "batch": 2, "validation_images": 2, "pretrained": False}
        | {"optimizer": "adam", "precision": "float32", "compiled": False},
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
    headline={"minutes": 15},
    minor={"minutes": 3},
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
        minor={"minutes": 1},
        settings={"classify": {"size": 128}},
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
        folds = self.folds if headline or not self.scale.minor else 1
        return Row(label, tuple(measure(self.images(fold)) for fold in range(folds)))

    def run(
        self, network: str, images: Images, headline: bool, usual: Values, **variation: Any
    ) -> Run:
        """`variation` holds what departs from the paper's own model, which weights can replace."""
        scale, trainable = self.scale, NETWORKS[network]
        values = {**scale.settings.get("all", {}), **scale.settings.get(trainable.task, {})}
        values |= scale.settings.get(network, {})
        budget = scale.headline if headline else scale.minor
        if "steps" not in trainable.tuned or "steps" in budget:  # Iterations are not minutes.
            values |= budget
        if network == "plant-mc":
            values["size"] = scale.tile
        if "width" not in trainable.options:
            values.pop("width", None)
        is_plain = not (variation or images.open_data or images.cropped)
        given = self.given.get(network) if is_plain and images.split_by == scale.split_by else None
        return Run(network, images, tuple(sorted({**values, **usual, **variation}.items())), given)

    def paper_recipe(self, network: str) -> Values:
        """The published recipe, on the patches and within the budget that this scale affords."""
        if self.scale.name == "paper":
            return {}
        size = self.scale.settings.get(NETWORKS[network].task, NETWORKS[network].tuned)["size"]
        return {"recipe": "paper", "size": size, "adversarial_share": 1}
