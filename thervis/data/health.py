"""What `thervis data check` reports about a dataset."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from thervis.data.index import index
from thervis.data.layout import guess_kind
from thervis.data.splits import class_names
from thervis.errors import ThervisError


@dataclass(frozen=True)
class Report:
    lines: list[str]
    faults: int  # what would stop training or spoil its scores


def examine(folder: Path, thermal: bool = False) -> Report:
    kind = guess_kind(folder, thermal)
    dataset = index([folder], kind)
    items = dataset.items
    groups: dict[str | None, set[str]] = defaultdict(set)
    for item in items:
        groups[item.label].add(item.group)
    noun = {"photo": "photos", "thermal": "thermal frames", "pairs": "pairs"}[kind]
    lines = [f"{len(items)} {noun} in {len({item.group for item in items})} groups"]
    for part, count in Counter(item.part for item in items if item.part).items():
        lines.append(f"{count:>7} in {part}")
    lines.append("\n images  groups  class")
    for label, count in Counter(item.label for item in items).items():
        lines.append(f"{count:>7} {len(groups[label]):>7}  {label or '(no class folder)'}")

    problems = list(dataset.problems)
    if len(groups) > 1:
        try:
            class_names(items)
        except ThervisError as error:
            problems.append(str(error))
    pairs = [
        (f"{first.path} and {second.path}", first, second) for first, second in dataset.duplicates
    ]
    conflicts = [text for text, first, second in pairs if first.label != second.label]
    leaks = [text for text, first, second in pairs if first.part != second.part]
    for title, found in (
        ("Unreadable files, orphans and other problems", problems),
        ("Duplicates and near-duplicates, which will share a fold", [text for text, *_ in pairs]),
        ("Conflicting labels", conflicts),
        ("Duplicates across the folder's own split", leaks),
    ):
        lines += [f"\n{title}: {len(found)}", *(f"  {entry}" for entry in found)]
    return Report(lines, len(problems) + len(conflicts) + len(leaks))
