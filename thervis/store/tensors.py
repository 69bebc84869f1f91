"""The file format under weights and checkpoints: safetensors with a JSON note and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from thervis.errors import ThervisError
from thervis.files import atomic

type Tensors = dict[str, np.ndarray]


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray], note: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    text = json.dumps(note)
    content = safetensors.numpy.save(arrays, {"thervis": text, "sha256": _checksum(arrays, text)})
    with atomic(path, durable=True) as draft:
        draft.write_bytes(content)


def read_tensors(path: Path, newest_version: int) -> tuple[Tensors, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "thervis" not in metadata:
                raise ThervisError(f"{path} has no thervis card. Give weights that thervis wrote.")
            names = file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
        note = json.loads(metadata["thervis"])
        version = int(note["format_version"])
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, KeyError) as error:
        raise ThervisError(
            f"{path} is truncated or is not a weight file ({error}). Copy or download it again."
        ) from error
    if version > newest_version:
        raise ThervisError(f"{path} has format version {version}. Upgrade thervis to open it.")
    if metadata.get("sha256") != _checksum(tensors, metadata["thervis"]):
        raise ThervisError(f"{path} is damaged: its checksum is wrong. Copy or download it again.")
    return tensors, note


def _checksum(tensors: Mapping[str, np.ndarray], note: str) -> str:
    checksum = hashlib.sha256(note.encode())
    for name in sorted(tensors):
        checksum.update(name.encode() + tensors[name].tobytes())
    return checksum.hexdigest()
