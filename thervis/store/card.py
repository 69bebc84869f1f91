"""The card that travels with weights: how to rebuild them, feed them, and judge them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from thervis.data.degradation import Degradation, Task
from thervis.errors import ThervisError
from thervis.files import PathLike
from thervis.images.levels import Window
from thervis.store.backbone import Backbone

FORMAT_VERSION = 1

type Stream = Literal["visible", "thermal"]


@dataclass(frozen=True)
class Card:
    task: Task
    builder: str  # a key of the BUILDERS of thervis.models or thervis.baselines
    arguments: dict[str, Any]
    streams: tuple[Stream, ...] = ("visible",)  # in the order of the network's inputs
    pixel_range: tuple[float, float] = (0.0, 1.0)  # what grey levels 0 and 255 become
    channel_order: Literal["RGB", "BGR"] = "RGB"
    degradation: Degradation = field(default_factory=Degradation)

    # A classifier's input chain: centre square, resize to `size`, upscale, stack tiles.
    classes: tuple[str, ...] = ()
    size: int | None = None
    upscalers: dict[str, str] = field(default_factory=dict)  # by stream: weights, or "bicubic"
    tiled: bool = False
    thermal_window: Window | None = None

    training: dict[str, Any] = field(default_factory=dict)
    seen: tuple[str, ...] | None = None  # digests of training and validation files, if known
    scores: list[dict[str, Any]] = field(default_factory=list)
    notes: tuple[str, ...] = ()
    backbone: Backbone | None = None  # the frozen network under a head

    @property
    def is_fitted(self) -> bool:
        """Whether this is a method that is fitted to each photo, with no trained network."""
        return self.builder in ("blind_deconvolution", "deblur_nerf")

    @property
    def side_multiple(self) -> int:
        """What the sides of the bare network's input must divide by."""
        if self.task != "deblur":
            return 1
        return 8 if self.builder == "compact_deblur" else 4

    def to_network(self, levels: Any) -> Any:
        """Grey levels, as a float array or tensor, in the network's range."""
        low, high = self.pixel_range
        return levels * ((high - low) / 255) + low

    def from_network(self, values: Any) -> Any:
        low, high = self.pixel_range
        return (values - low) * (255 / (high - low))

    def reorder(self, image: Any) -> Any:
        """RGB to the network's channel order, or back."""
        return image[..., ::-1] if self.channel_order == "BGR" else image

    def override(
        self,
        channel_order: str | None = None,
        pixel_range: Sequence[float] | None = None,
        classes: Sequence[str] | None = None,
        thermal_window: Sequence[float] | None = None,
        upscalers: Mapping[str, PathLike] | None = None,
    ) -> Card:
        """The card with a user's corrections, which are noted on it."""
        changes: dict[str, Any] = {}
        if channel_order is not None:
            if channel_order.upper() not in ("RGB", "BGR"):
                raise ThervisError(f"The channel order must be RGB or BGR, not {channel_order!r}.")
            changes["channel_order"] = channel_order.upper()
        if pixel_range is not None:
            changes["pixel_range"] = _rising(pixel_range, "pixel range")
        if thermal_window is not None:
            changes["thermal_window"] = Window(*_rising(thermal_window, "thermal window"))
        if classes is not None:
            if not len(classes) == len(set(classes)) == len(self.classes):
                raise ThervisError(f"This model needs {len(self.classes)} different class names.")
            changes["classes"] = tuple(classes)
        if upscalers is not None:
            if unused := upscalers.keys() - self.upscalers.keys():
                raise ThervisError(f"This model has no upscaler for {', '.join(sorted(unused))}.")
            changes["upscalers"] = self.upscalers | {s: str(w) for s, w in upscalers.items()}
        kept = [note for note in self.notes if note.partition(":")[0] not in changes]
        return replace(
            self, **changes, notes=(*kept, *(f"{name}: set by you." for name in changes))
        )

    def summary(self) -> dict[str, Any]:
        """The card for people to read, without its lists of digests and layers."""
        arguments = {name: value for name, value in self.arguments.items() if name != "nodes"}
        seen = "unknown" if self.seen is None else f"{len(self.seen)} files"
        return self.to_dict() | {"arguments": arguments, "seen": seen}

    def to_dict(self) -> dict[str, Any]:
        values = {"format_version": FORMAT_VERSION, **asdict(self)}
        if self.backbone is None:  # Releases from before that field can then open the file.
            del values["backbone"]
        return values

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> Card:
        values = {name: value for name, value in stored.items() if name != "format_version"}
        for name in ("streams", "pixel_range", "classes", "seen", "notes"):
            if values[name] is not None:
                values[name] = tuple(values[name])
        values["degradation"] = Degradation(**values["degradation"])
        if values["thermal_window"] is not None:
            values["thermal_window"] = Window(**values["thermal_window"])
        if values["builder"] == "dinov2":
            values["backbone"] = Backbone(**values["backbone"])
        return Card(**values)


def _rising(bounds: Sequence[float], name: str) -> tuple[float, float]:
    if len(bounds) != 2 or not bounds[0] < bounds[1]:
        raise ThervisError(f"The {name} must be a low and a high number, not {bounds}.")
    return float(bounds[0]), float(bounds[1])
