"""Stratified folds with a validation share, in which no group is divided."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from thervis.data.index import Item
from thervis.errors import ThervisError, listed
from thervis.files import require_file, write_csv

ROLES = ("train", "validation", "test")


@dataclass
class Split:
    train: list[Item] = field(default_factory=list)
    validation: list[Item] = field(default_factory=list)
    test: list[Item] = field(default_factory=list)

    def save(self, path: Path) -> None:
        rows = (
            (str(item.path), item.label, item.group, item.digest, role)
            for role in ROLES
            for item in getattr(self, role)
        )
        write_csv(path, ("path", "label", "group", "digest", "role"), rows)


def split(
    items: Sequence[Item],
    fold: int = 0,
    folds: int = 5,
    validation: float = 0.1,
    seed: int = 0,
    by_group: bool = True,
) -> Split:
    """Set the validation share aside, deal the rest into folds, and test on one of them.

    Each class of each folder is dealt by itself, in an order that depends on the seed and the
    files' contents. So a folder is split alike whatever it is called and whatever joins it.
    """
    result = Split()
    has_validation = {item.root for item in items if item.part == "validation"}
    undecided: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        part = _given_role(item, fold)
        if part in ("validation", "test") or (part == "train" and item.root in has_validation):
            getattr(result, part).append(item)
        else:
            undecided[item.group if by_group else item.digest].append(item)

    strata: dict[tuple[Path, str | None, bool], list[list[Item]]] = defaultdict(list)
    for name in sorted(undecided, key=lambda name: _shuffled(name, seed)):
        first = min(undecided[name], key=lambda item: item.digest)
        strata[first.root, first.label, first.part is None].append(undecided[name])
    for (_, label, needs_test), groups in strata.items():
        if needs_test and not 0 <= fold < folds:
            raise ThervisError(f"With {folds} folds, the fold is 0 to {folds - 1}, not {fold}.")
        ways = folds if needs_test else 1
        # Each class starts on another fold, or the first folds would get every remainder.
        offset = _shuffled(label or "", seed) % ways
        for group, pile in zip(groups, _deal(groups, ways, validation), strict=True):
            if pile == ways:
                result.validation += group
            elif needs_test and (pile + offset) % ways == fold:
                result.test += group
            else:
                result.train += group
    place = {item: at for at, item in enumerate(items)}
    return Split(*(sorted(getattr(result, role), key=place.__getitem__) for role in ROLES))


def _given_role(item: Item, fold: int) -> str | None:
    if item.part not in ("db1", "db2"):
        return item.part
    if fold not in (0, 1):
        raise ThervisError(f"{item.root} comes in two folds, so the fold is 0 or 1, not {fold}.")
    return "train" if item.part == f"db{fold + 1}" else "test"


def _deal(groups: list[list[Item]], folds: int, validation: float) -> list[int]:
    """A pile for each group: a fold's number, or `folds` for validation."""
    shares = np.array([(1 - validation) / folds] * folds + [validation])
    sizes = np.zeros(folds + 1)
    piles = []
    for count, group in enumerate(groups):
        # The third group goes to validation, so that the smallest class serves every purpose.
        is_due = count == min(folds, 2)
        pile = folds if is_due else int(np.argmin((sizes + len(group) / 2) / shares))
        sizes[pile] += len(group)
        piles.append(pile)
    return piles


def _shuffled(name: str, seed: int) -> int:
    text = f"{seed} {name}".encode(errors="backslashreplace")
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


def load_split(path: Path, items: Sequence[Item], whole: bool = False) -> Split:
    """Give items the roles that a saved split has for their contents.

    With `whole`, every image of the split must be among them.
    """
    with require_file(path).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        roles = {row.get("digest"): row.get("role") for row in csv.DictReader(file)}
    if unknown := [item.path for item in items if roles.get(item.digest) not in ROLES]:
        raise ThervisError(
            f"The split {path} has no role for {listed(unknown)}. "
            "Use the data that it was made for, or start a run with a new split."
        )
    if whole and (gone := roles.keys() - {item.digest for item in items}):
        raise ThervisError(
            f"{len(gone)} image(s) of the split {path} are gone. Put them back, or start a new run."
        )
    return Split(*([item for item in items if roles[item.digest] == role] for role in ROLES))


def class_names(items: Sequence[Item], by_group: bool = True, to_split: bool = True) -> list[str]:
    """The classes in alphabetical order, if each can be trained, validated and tested."""
    if loose := [item.path for item in items if item.label is None]:
        raise ThervisError(
            f"No class folder holds {listed(loose)}. Arrange the images as DIR/<class>/<image>."
        )
    members: dict[str, list[Item]] = defaultdict(list)
    for item in items:
        members[str(item.label)].append(item)
    if len(members) < 2:
        raise ThervisError(
            f"{listed([*members])} is the only class. A classifier needs two or more."
        )
    for label, own in members.items():
        groups = len({item.group if by_group else item.digest for item in own})
        if to_split and groups < len(ROLES) and any(item.part is None for item in own):
            raise ThervisError(
                f"The class {label!r} is too small to split: its {len(own)} image(s) form "
                f"{groups} independent group(s), and {len(ROLES)} are needed. "
                "Add images or remove the class."
            )
    return sorted(members)
