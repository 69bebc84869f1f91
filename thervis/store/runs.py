"""A run folder: everything that a training run needs to resume and to explain itself."""

import json
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import numpy as np
import tomli_w

from thervis.errors import ThervisError
from thervis.files import require_file, write_csv, write_text
from thervis.images.folders import entries
from thervis.store.tensors import read_tensors, write_tensors
from thervis.store.weights import BEST, SUFFIX

if TYPE_CHECKING:
    from thervis.backend import Variables

FORMAT_VERSION = 1


@dataclass
class Record:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0
    phase: str = ""
    best: list[float] | None = None  # the best validation scores, most important first
    history: list[dict[str, Any]] = field(default_factory=list)
    loss_sums: dict[str, tuple[float, int]] = field(default_factory=dict)  # since the last row
    finished: bool = False


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.toml"
        self.split = path / "split.csv"
        self.best = path / BEST
        self.last = path / f"last{SUFFIX}"
        self.history = path / "history.csv"
        self.curves = path / "curves.png"
        self.samples = path / "samples"
        self.cache = path / "cache"

    def check(self, settings: Mapping[str, Any]) -> None:
        """Refuse a folder that holds anything but a run with these settings."""
        if self.settings.is_file():
            saved = read_toml(self.settings)
            if changed := [
                name for name in {**saved, **settings} if saved.get(name) != settings.get(name)
            ]:
                before = ", ".join(f"{name} = {saved.get(name, 'unset')}" for name in changed)
                raise ThervisError(
                    f"{self.path} holds a run with other settings ({before}). To resume it, repeat "
                    f"its command. To go on from it, choose a new --out and add --from {self.path}."
                )
        elif self.path.exists() and (self.path.is_file() or entries(self.path)):
            raise ThervisError(
                f"{self.path} is in use and is not a run folder. Choose another --out."
            )

    @contextmanager
    def claim(self, settings: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder against other processes, setting it up if it is new."""
        lock = filelock.FileLock(self.path / ".lock", timeout=0)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise ThervisError(
                f"Another process is training in {self.path}. Wait or stop it."
            ) from error
        except OSError as error:
            raise ThervisError(
                f"Cannot write to {self.path} ({error}). Choose another --out."
            ) from error
        try:
            self.check(settings)
            for draft in self.path.glob(".*.draft.*"):  # left by a killed process
                draft.unlink()
            write_text(self.settings, tomli_w.dumps(settings))
            if not (self.path / "run.json").exists():
                described = {"format_version": FORMAT_VERSION, **facts}
                write_text(self.path / "run.json", json.dumps(described, indent=2))
            yield
        finally:
            lock.release()

    def save_checkpoint(self, record: Record, state: Variables) -> None:
        tensors = {str(number): np.array(variable.numpy()) for number, variable in enumerate(state)}
        write_tensors(self.last, tensors, {"format_version": FORMAT_VERSION, **asdict(record)})
        self._write_history(record.history)

    def restore_checkpoint(self, state: Variables) -> Record:
        if not self.last.exists():
            return Record()
        tensors, note = read_tensors(self.last, FORMAT_VERSION)
        saved = [tensors[str(number)] for number in range(len(tensors))]
        if [tensor.shape for tensor in saved] != [tuple(variable.shape) for variable in state]:
            raise ThervisError(
                f"{self.last} was written with another precision or network. Resume on the device "
                f"that began it, or choose a new --out and add --from {self.path}."
            )
        for variable, tensor in zip(state, saved, strict=True):
            variable.assign(tensor)
        del note["format_version"]
        record = Record(**note)
        self._write_history(record.history)
        return record

    def clear_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)

    def _write_history(self, history: Sequence[Mapping[str, Any]]) -> None:
        if names := list(dict.fromkeys(name for row in history for name in row)):
            rows = ([row.get(name) for name in names] for row in history)
            write_csv(self.history, names, rows)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(require_file(path).read_text(encoding="utf-8-sig"))
    except (ValueError, OSError) as error:
        raise ThervisError(f"{path} is not valid TOML in UTF-8: {error}") from error
