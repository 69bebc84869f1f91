"""Pretrained backbones from Hugging Face, which are downloaded only on request."""

from pathlib import Path

from thervis.errors import ThervisError

BACKBONES = {"vgg16": "timm/vgg16.tv_in1k"}


def backbone(name: str, download: bool = False) -> Path:
    """A backbone's safetensors file, in the Hugging Face cache."""
    import huggingface_hub

    try:
        return Path(
            huggingface_hub.hf_hub_download(
                BACKBONES[name], "model.safetensors", local_files_only=not download
            )
        )
    except OSError as error:
        if download:
            reason = " ".join(str(error).split())
            raise ThervisError(f"Could not fetch {BACKBONES[name]}: {reason}") from error
        raise ThervisError(
            f"This needs the pretrained {BACKBONES[name]}. Get it with: thervis data fetch {name}"
        ) from error
