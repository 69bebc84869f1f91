"""Deblurring, super-resolution and classification of visible and thermal plant images."""

import importlib
from typing import Any

from thervis.errors import ThervisError

# Imported on first use, so that `import thervis` does not wait for TensorFlow.
_HOMES = {
    "blur": "data.blur",
    "blur_kernel": "data.blur",
    "evaluate": "experiments.evaluation",
    "load": "inference.loading",
    "read_image": "images.photos",
    "read_thermal": "images.thermal",
    "reproduce": "experiments.reproduction.command",
    "results": "experiments.reproduction.explorer",
    "sample_dataset": "experiments.samples",
    "sample_photo": "experiments.samples",
    "show": "images.gallery",
    "stack_tiles": "data.transforms",
    "train": "training.session",
}

__all__ = ["ThervisError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "models":
        return importlib.import_module("thervis.models")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("thervis")
    if name in _HOMES:
        return getattr(importlib.import_module(f"thervis.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'thervis' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "models", "__version__"]
