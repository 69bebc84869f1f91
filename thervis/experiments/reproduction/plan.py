"""The words in which experiments are described. Equal descriptions are computed only once."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from thervis.data.degradation import Degradation

OURS = "(ours)"
TIMES = "milliseconds gflop"
TIME_NOTE = (
    "Times are for one image in float32, by Keras: 300x300 to deblur, 200x200 to upscale, and "
    "a classifier's own input size."
)


@dataclass(frozen=True)
class Given:
    """Weights that stand in for a training run."""

    name: str
    digest: str
    path: Path = field(repr=False, compare=False)


@dataclass(frozen=True)
class Images:
    """One fold of the data, and what has been done to its images."""

    fold: int
    split_by: Literal["group", "image"]
    open_data: tuple[str, ...] = ()  # datasets that join the training, and are the ones tested
    cropped: bool = False  # eight overlapping crops take each photo's place
    blur: Degradation | None = None
    deblurrer: Run | None = None
    upscalers: tuple[Run | None, ...] = ()  # visible, then any thermal; None is bicubic

    @property
    def name(self) -> str:
        return f"fold{self.fold}-{_hash(self)}"

    @property
    def runs(self) -> list[Run]:
        return [run for run in (self.deblurrer, *self.upscalers) if run]


@dataclass(frozen=True)
class Run:
    network: str
    images: Images
    settings: tuple[tuple[str, Any], ...]
    given: Given | None = None

    @property
    def name(self) -> str:
        return f"{self.network}-fold{self.images.fold}-{_hash(self)}"


@dataclass(frozen=True)
class Subset:
    """Which of a fold's test images to use."""

    most: int | None  # from each dataset
    unseen_by: tuple[Given, ...]


@dataclass(frozen=True)
class Restored:
    run: Run
    degradation: Degradation
    subset: Subset


@dataclass(frozen=True)
class Classified:
    run: Run
    images: Images
    subset: Subset


@dataclass(frozen=True)
class Validated:
    run: Run


@dataclass(frozen=True)
class Timed:
    run: Run  # only its network is used, untrained
    as_tested: bool = False  # at the size at which the run is scored, rather than the paper's


@dataclass(frozen=True)
class Counted:
    images: Images


type Measure = Restored | Classified | Validated | Timed | Counted


def name_of(measure: Measure) -> str:
    subject = (
        f"fold{measure.images.fold}"
        if isinstance(measure, Counted)
        else measure.run.name.rpartition("-")[0]
    )
    return f"{type(measure).__name__.lower()}-{subject}-{_hash(measure)}"


def runs_behind(measure: Measure) -> list[Run]:
    """The models that a measure needs, each after those that it needs in turn."""

    def with_needs(run: Run) -> list[Run]:
        needs = [] if run.given else run.images.runs
        return [*(one for need in needs for one in with_needs(need)), run]

    if isinstance(measure, Timed | Counted):
        return []
    direct = [*(measure.images.runs if isinstance(measure, Classified) else ()), measure.run]
    return list(dict.fromkeys(one for run in direct for one in with_needs(run)))


@dataclass(frozen=True)
class Row:
    label: str  # also its key among the published figures
    measures: tuple[Measure, ...]  # one for each fold
    is_floor: bool = False  # show the measures' floor in place of their scores
    timing: Timed | None = None

    def timed(self) -> Row:
        first = self.measures[0]
        assert isinstance(first, Restored | Classified)
        return replace(self, timing=Timed(first.run, as_tested=True))

    @property
    def needs(self) -> tuple[Measure, ...]:
        return (*self.measures, self.timing) if self.timing else self.measures

    @property
    def is_ours(self) -> bool:
        """Whether it shows a network that is in neither paper, and so has no part in a claim."""
        return OURS in self.label


@dataclass(frozen=True)
class Table:
    number: int
    title: str
    metrics: str  # the columns, separated by spaces
    rows: list[Row]
    note: str = ""
    by_class: bool = False

    @property
    def measures(self) -> list[Measure]:
        return [measure for row in self.rows for measure in row.needs]


@dataclass(frozen=True)
class Claim:
    """That one row of a table scores higher than each of some others."""

    text: str
    table: int
    better: str
    worse: tuple[str, ...] = ()  # empty means all the other rows


@dataclass(frozen=True)
class Figure:
    title: str
    kind: Literal["curves", "comparison", "epochs", "examples", "errors", "explanations"]
    rows: list[Row]  # it is drawn from the first fold of each


@dataclass(frozen=True)
class Paper:
    title: str
    last_table: int  # higher numbers are our additions
    tables: list[Table]  # in the order in which to run them
    figures: list[Figure]
    claims: list[Claim]
    usual_spread: dict[str, Row]  # by metric: the row whose folds show how much runs vary
    note: str


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode(errors="backslashreplace")).hexdigest()[:8]
