"""The card that travels with weights: how to rebuild them, feed them, and judge them."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from thervis.data.degradation import Degradation, Task
from thervis.images.levels import Window

FORMAT_VERSION = 1

type Stream = Literal["visible", "thermal"]


@dataclass(frozen=True)
class Card:
    task: Task
    builder: str  # a key of thervis.models.BUILDERS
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

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> Card:
        values = {name: value for name, value in stored.items() if name != "format_version"}
        for name in ("streams", "pixel_range", "classes", "seen", "notes"):
            if values[name] is not None:
                values[name] = tuple(values[name])
        values["degradation"] = Degradation(**values["degradation"])
        if values["thermal_window"] is not None:
            values["thermal_window"] = Window(**values["thermal_window"])
        return Card(**values)
