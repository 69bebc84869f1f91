"""Compiled networks on disk, so that later runs need neither Keras nor the compiler."""

import contextlib
import hashlib
import json
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from thervis.errors import ThervisError
from thervis.inference.compiler import runtime
from thervis.inference.precision import Precision
from thervis.store.tensors import read_tensors, write_tensors
from thervis.store.weights import SUFFIX, Weights

MOST_BYTES = 10**9

_PACKAGE = Path(__file__).parents[2]


def place(weights: Weights, precision: Precision) -> Path:
    """The file for these weights and card, under this code and these libraries, on this CPU."""
    facts = [weights.card.to_dict(), precision, metadata.version("keras"), *runtime.identity()]
    key = hashlib.sha256(json.dumps(facts, default=str).encode())
    for name, tensor in sorted(weights.tensors.items()):
        key.update(f"{name} {tensor.shape} {tensor.dtype}".encode() + tensor.tobytes())
    for path in sorted(_PACKAGE.rglob("*.py")):  # A checkout changes under one version number.
        key.update(path.read_bytes())
    root = os.environ.get("THERVIS_CACHE") or platformdirs.user_cache_dir("thervis")
    return Path(root, "compiled", key.hexdigest() + SUFFIX)


def read(path: Path) -> tuple[bytes, dict[str, Any]] | None:
    """A program and the note that was stored with it, unless it is missing or damaged."""
    try:
        tensors, note = read_tensors(path, 1)
    except ThervisError:
        return None
    if note.get("key") != path.stem:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # The time of last use decides what is evicted.
    return tensors["program"].tobytes(), note


def write(path: Path, program: bytes, note: dict[str, Any]) -> None:
    """Store a program whole or not at all. A full or read-only disk only costs later runs time."""
    with contextlib.suppress(ThervisError, OSError):
        note = note | {"format_version": 1, "key": path.stem}
        write_tensors(path, {"program": np.frombuffer(program, np.uint8)}, note)
        _evict(path.parent)


def _evict(folder: Path) -> None:
    files = {path: path.stat() for path in folder.glob(f"*{SUFFIX}")}
    total = 0
    for path in sorted(files, key=lambda path: -files[path].st_mtime):
        total += files[path].st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
