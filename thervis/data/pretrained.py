"""Pretrained backbones from Hugging Face, which are downloaded only on request."""

import hashlib
from pathlib import Path

from thervis.errors import ThervisError

BACKBONES = {"vgg16": "timm/vgg16.tv_in1k", "dinov2": "facebook/dinov2-small"}
# A head fits one set of tensors, so its backbone must not follow the repository's changes.
_REVISIONS = {"dinov2": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
CHECKSUMS = {"dinov2": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"}


def backbone(name: str) -> Path:
    """A backbone's safetensors file in the Hugging Face cache, checked if its checksum is known."""
    try:
        path = _from_hub(name, local_files_only=True)
    except OSError as error:
        raise ThervisError(
            f"This needs the pretrained {BACKBONES[name]}. Get it with: thervis data fetch {name}"
        ) from error
    if not _is_sound(name, path):
        raise ThervisError(f"{path} is damaged. Get it again with: thervis data fetch {name}")
    return path


def fetch(name: str) -> Path:
    """Download a backbone, unless a sound copy is there already."""
    try:
        if not _is_sound(name, _from_hub(name)):
            _from_hub(name, force_download=True)
    except OSError as error:
        reason = " ".join(str(error).split())
        raise ThervisError(f"Could not fetch {BACKBONES[name]}: {reason}") from error
    return backbone(name)


def _from_hub(name: str, local_files_only: bool = False, force_download: bool = False) -> Path:
    import huggingface_hub

    return Path(
        huggingface_hub.hf_hub_download(
            BACKBONES[name],
            "model.safetensors",
            revision=_REVISIONS.get(name),
            local_files_only=local_files_only,
            force_download=force_download,
        )
    )


def _is_sound(name: str, path: Path) -> bool:
    if name not in CHECKSUMS:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == CHECKSUMS[name]
