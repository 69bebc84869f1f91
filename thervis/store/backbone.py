"""The pretrained backbone under a head. A weight file holds its checksum, not its tensors."""

from dataclasses import dataclass
from pathlib import Path

from thervis.data import pretrained
from thervis.errors import ThervisError


@dataclass(frozen=True)
class Backbone:
    name: str  # as in `thervis data fetch`
    repository: str
    sha256: str  # of its safetensors file

    @staticmethod
    def named(name: str) -> Backbone:
        return Backbone(name, pretrained.BACKBONES[name], pretrained.CHECKSUMS[name])

    def locate(self) -> Path:
        """The file that holds the very tensors on which the head was fitted."""
        if pretrained.CHECKSUMS.get(self.name) != self.sha256:
            raise ThervisError(
                f"This head was fitted on other weights of {self.repository} than thervis uses "
                f"(SHA-256 {self.sha256}). Train it again, or use the thervis that trained it."
            )
        return pretrained.backbone(self.name)
