"""The networks that can be trained, and each one's `paper` and `tuned` settings."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from thervis.data.degradation import Task
from thervis.data.layout import Kind, kind_of, list_files
from thervis.data.pretrained import BACKBONES
from thervis.errors import ThervisError
from thervis.images.flir import is_pair
from thervis.store.card import Stream
from thervis.store.runs import read_toml
from thervis.store.weights import released
from thervis.training.settings import Settings, check_names

_BUDGETS = ("minutes", "steps", "epochs")


@dataclass(frozen=True)
class Trainable:
    task: Task
    builder: str
    streams: tuple[Stream, ...]
    tuned: dict[str, Any]
    paper: dict[str, Any] | None = None  # what the paper adds to the defaults of Settings
    discriminator: str | None = None
    options: tuple[str, ...] = ("width", "blocks")  # the settings that its builder takes
    fidelity: str = ""  # how close a comparison method is to its source
    backbone: str | None = None  # the pretrained weights that it can use
    frozen: bool = False  # whether only a head is fitted, on that backbone's features

    def describe(self, pretrained: bool) -> str:
        if not self.backbone or self.frozen:
            return self.fidelity
        return f"{self.fidelity}; {'uses' if pretrained else 'lacks'} {BACKBONES[self.backbone]}"


# Everything in a tuned recipe is our choice.
_TUNED = {
    "minutes": 30,
    "folds": 5,
    "style": "natural",
    "precision": "auto",
    "optimizer": "muon",
    "learning_rate": 1e-3,
    "weight_decay": 0.1,
    "schedule": "decay",
}
_TUNED_RESTORER = _TUNED | {
    "pixel_loss": "psnr",
    "pixel_weight": 1000,
    "adversarial_share": 0.05,
    "variety": 0.3,
    "validation_images": 64,
}
_TUNED_CLASSIFIER = _TUNED | {"batch": 16, "label_smoothing": 0.1, "validation_images": 512}

_PLANT_SR = Trainable(
    "upscale",
    "plant_sr_generator",
    ("visible",),
    paper={"size": 600, "epochs": 92, "folds": 3},  # The loss is assumed to be PI-NMD's.
    tuned=_TUNED_RESTORER | {"size": 72, "batch": 4, "learning_rate": 2.5e-4},
    discriminator="plant_sr_discriminator",
)
_COMPACT_SR = Trainable(
    "upscale",
    "compact_sr",
    ("visible",),
    tuned=_TUNED_RESTORER
    | {"size": 96, "learning_rate": 2e-3, "adversarial_share": 0, "variety": 0.4},
    options=("blocks",),
)
_TUNED_PI_CLAS = _TUNED_CLASSIFIER | {
    "size": 96,
    "least_area": 0.5,
    "relight": 0.15,
    "blurred_share": 0.2,
}


def _rival_classifier(builder: str, size: int, fidelity: str, **tuned: Any) -> Trainable:
    """The papers give no settings for other methods, so each gets those of the paper's own."""
    paper = {"epochs": 100, "size": size}
    return Trainable(
        "classify", builder, ("visible",), _TUNED_PI_CLAS | tuned, paper, None, ("width",), fidelity
    )


def _fitted(builder: str, steps: tuple[int, int], fidelity: str, **tuned: Any) -> Trainable:
    """The budget is the most iterations for one photo, in the tuned and the paper's recipe."""
    common = {"size": 300, "validation_images": 4}
    tuned |= common | {"steps": steps[0], "style": "natural", "folds": 5}
    options = tuple(tuned.keys() & {"width"})
    paper = common | {"steps": steps[1]}
    return Trainable("deblur", builder, ("visible",), tuned, paper, None, options, fidelity)


NETWORKS = {
    "pi-nmd": Trainable(
        "deblur",
        "pi_nmd_generator",
        ("visible",),
        paper={"epochs": 150},  # The loss's MSE term comes from the authors' code.
        tuned=_TUNED_RESTORER | {"size": 64, "dropout": 0},
        discriminator="pi_nmd_discriminator",
        options=("width", "blocks", "dropout"),
    ),
    "pi-clas": Trainable(
        "classify",
        "pi_clas",
        ("visible",),
        paper={"epochs": 100},
        tuned=_TUNED_PI_CLAS,
    ),
    "plant-sr-visible": _PLANT_SR,
    "plant-sr-thermal": replace(_PLANT_SR, streams=("thermal",)),
    "plant-mc": Trainable(
        "classify",
        "plant_mc",
        ("thermal", "visible"),
        paper={"size": 200, "epochs": 74, "folds": 3},
        tuned=_TUNED_CLASSIFIER
        | {"size": 200, "folds": 3, "batch": 8, "least_area": 0.7, "learning_rate": 3e-4},
        options=("width",),
    ),
    "compact-deblur": Trainable(
        "deblur",
        "compact_deblur",
        ("visible",),
        tuned=_TUNED_RESTORER
        | {"size": 96, "learning_rate": 2e-3, "adversarial_share": 0, "variety": 0.45},
        options=("blocks",),
    ),
    "compact-sr-visible": _COMPACT_SR,
    "compact-sr-thermal": replace(_COMPACT_SR, streams=("thermal",)),
    "dinov2": Trainable(
        "classify",
        "dinov2",
        ("visible",),
        # A quarter of an epoch is two views of each image: one sharp and one blurred.
        tuned={"epochs": 0.25, "size": 224, "folds": 5, "style": "natural"}
        | {"blurred_share": 0.5, "validation_images": 256},
        options=(),
        backbone="dinov2",
        frozen=True,
    ),
    "blind-deconvolution": _fitted(
        "blind_deconvolution", (30, 30), "stand-in (blind Richardson-Lucy)"
    ),
    "deblur-nerf": _fitted(
        "deblur_nerf", (2000, 20_000), "approximation (single-image adaptation)", width=0.25
    ),
    "deblurgan": Trainable(
        "deblur",
        "deblur_gan",
        ("visible",),
        paper={"epochs": 150, "size": 256},
        tuned=_TUNED_RESTORER | {"size": 64},
        discriminator="deblur_gan_critic",
        fidelity="reimplementation, with VGG16 for its VGG19",
        backbone="vgg16",
    ),
    "aar": _rival_classifier("aar", 224, "approximation"),
    "omncnn": _rival_classifier(
        "omncnn", 224, "approximation; lacks MobileNet's ImageNet weights", optimizer="adam"
    ),
    "t-cnn": replace(
        _rival_classifier("tcnn", 224, "approximation", optimizer="adam", learning_rate=5e-5),
        backbone="vgg16",
    ),
    "alexnet": _rival_classifier("alexnet", 227, "reimplementation", learning_rate=3e-4),
    "cnndiag": _rival_classifier("cnndiag", 224, "approximation", learning_rate=3e-4),
    "srcnn": replace(
        _PLANT_SR,
        builder="srcnn",
        discriminator=None,
        options=("width",),
        fidelity="stand-in (plain SRCNN); lacks ImageNet pretraining",
    ),
    "rrdb-gan": replace(
        _PLANT_SR,
        builder="rrdb_gan",
        paper={"size": 132, "epochs": 92, "folds": 3, "adversarial_share": 0.5},
        discriminator="rrdb_gan_critic",
        fidelity="reimplementation, with VGG16 for its VGG19",
        backbone="vgg16",
    ),
}
_SHORT_NAMES = {"plant-sr": "plant-sr-visible", "compact-sr": "compact-sr-visible"}


def resolve(network: str, config: Path | None = None, **given: Any) -> Settings:
    """The recipe's settings, overridden by the config file's, overridden by those given."""
    network = _SHORT_NAMES.get(network, network)
    if network not in NETWORKS:
        raise ThervisError(f"There is no network {network!r}. Choose from: {', '.join(NETWORKS)}.")
    from_file = read_toml(config) if config else {}
    given = {name: value for name, value in given.items() if value is not None}
    check_names(from_file | given)
    named = str(from_file.get("network", network))
    if _SHORT_NAMES.get(named, named) != network:
        raise ThervisError(f"{config} is for {named}, not {network}. Change one of them.")

    chosen, trainable = from_file | given, NETWORKS[network]
    recipe = trainable.paper if chosen.get("recipe") == "paper" else trainable.tuned
    if recipe is None:
        raise ThervisError(f"{network} is in neither paper. Use the tuned recipe.")
    values: dict[str, Any] = {}
    for layer in (recipe, from_file, given):
        if layer.keys() & set(_BUDGETS):
            values = {name: value for name, value in values.items() if name not in _BUDGETS}
        values |= layer
    takes_one_photo = (trainable.task, trainable.streams) == ("classify", ("visible",))
    if "style" in chosen and "blurred_share" not in chosen and takes_one_photo:
        values["blurred_share"] = 1  # Asking for a blur style means training on blurred photos.
    values["network"] = network
    return Settings(**values | _absolute_paths(values))


def kind_read(settings: Settings) -> Kind:
    """What a run reads. A head can take photos, frames or pairs, so its dataset decides."""
    network = NETWORKS[settings.network]
    if not network.frozen:
        if settings.reads:
            raise ThervisError(f"{settings.network} has no reads setting. Remove it.")
        return kind_of(network.streams)
    if settings.reads:
        return settings.reads
    kinds = {_kind_in(Path(folder)): folder for folder in settings.data}
    if len(kinds) > 1:
        raise ThervisError(
            f"{' and '.join(kinds.values())} hold different kinds of image ({', '.join(kinds)}). "
            "Choose one kind with the setting reads."
        )
    return next(iter(kinds))


def _kind_in(root: Path) -> Kind:
    files = list_files(root, "pairs")
    if streams := {file.stream for file in files if file.stream}:
        return kind_of(sorted(streams))
    return "pairs" if all(is_pair(file.path) for file in files) else "photo"


def _absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    """Paths in full, so that a run resumes from any working folder."""
    folders = values.get("data")
    if not folders:
        raise ThervisError("Give the dataset's folder with --data.")
    if not isinstance(folders, list | tuple):
        folders = [folders]
    paths: dict[str, Any] = {"data": [str(Path(str(one)).resolve()) for one in folders]}
    for name in ("split", "start_from", "visible_upscaler", "thermal_upscaler"):
        value = values.get(name)
        if isinstance(value, str | os.PathLike) and value not in released():
            paths[name] = str(Path(value).resolve()) if Path(value).exists() else str(value)
    return paths
