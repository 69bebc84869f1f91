"""`thervis.reproduce`: from a paper's name and a dataset to a folder of tables."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from thervis.data.pretrained import backbone
from thervis.data.transforms import CROP
from thervis.errors import ThervisError, listed
from thervis.experiments.reproduction import costs, deblurring, super_resolution
from thervis.experiments.reproduction.corpus import Corpus
from thervis.experiments.reproduction.explorer import FORMAT_VERSION, MARKER, Results, read_marker
from thervis.experiments.reproduction.measuring import carry_out, file_of
from thervis.experiments.reproduction.plan import (
    Classified,
    Given,
    Images,
    Restored,
    name_of,
    runs_behind,
)
from thervis.experiments.reproduction.report import write_report
from thervis.experiments.reproduction.scales import SCALES, Designer
from thervis.experiments.reproduction.workbench import Workbench
from thervis.files import PathLike, digest, write_text
from thervis.images.folders import entries
from thervis.progress import say
from thervis.store.weights import locate, read_weights
from thervis.training.distribution import place_in_cluster
from thervis.training.recipes import NETWORKS


def reproduce(
    paper: str,
    data: PathLike,
    out: PathLike,
    scale: str,
    tables: Sequence[int] | None = None,
    open_data: Sequence[PathLike] = (),
    weights: Mapping[str, PathLike] | None = None,
) -> Results:
    """Run what a paper's tables need, or resume doing so, and write them into `out`."""
    if place_in_cluster()[1] > 1:  # The other hosts would have no run folders to score.
        raise ThervisError("reproduce runs on one host. Unset TF_CONFIG.")
    job = _Job(paper, data, out, scale, tables, open_data, weights)
    for run in job.runs:
        if (wanted := NETWORKS[run.network].backbone) and costs.settings_of(run).pretrained:
            backbone(wanted)  # Better to stop now than hours in.
    about = job.describe()
    write_text(job.out / MARKER, json.dumps(about, indent=1) + "\n")
    write_text(
        job.out / ".gitignore",
        "# These hold or show the dataset's photos.\nwork/\nreport.html\n.lock\n",
    )
    try:
        with filelock.FileLock(job.out / ".lock", timeout=0):
            for number, measure in enumerate(job.measures, 1):
                say(f"Measure {number} of {len(job.measures)}: {name_of(measure)}")
                for run in runs_behind(measure):
                    job.bench.prepare(run)
                carry_out(measure, job.bench)
            write_report(job.paper, job.bench, about)
    except filelock.Timeout as error:
        raise ThervisError(f"Another process is working in {out}. Wait or stop it.") from error
    return Results(job.out)


def forecast(*arguments: Any, **options: Any) -> str:
    """For the arguments of `reproduce`: the runs that are left, and about how long they take."""
    job = _Job(*arguments, **options)
    lines, training = [], 0.0
    for run in job.runs:
        minutes = costs.training_minutes(run, len(job.corpus.for_training(run.images)["train"]))
        settings = " ".join(f"{name}={value}" for name, value in run.settings)
        lines.append(f"{_duration(minutes):>10}  {run.name:<36} {settings}")
        training += minutes
    using = job.minutes_of_use()
    return "\n".join(
        [
            *lines,
            f"{len(job.runs)} runs take about {_duration(training)}, and restoring and scoring "
            f"about {_duration(using)}: {_duration(training + using)} in all.",
            f"What has no budget in minutes assumes {costs.ASSUMED_GFLOPS} GFLOP/s, as on two CPU "
            "cores.",
        ]
    )


class _Job:
    """A checked request, and what is left to do for it."""

    def __init__(
        self,
        paper: str,
        data: PathLike,
        out: PathLike,
        scale: str,
        tables: Sequence[int] | None = None,
        open_data: Sequence[PathLike] = (),
        weights: Mapping[str, PathLike] | None = None,
    ) -> None:
        if (paper, scale) not in SCALES:
            raise ThervisError(
                "The paper is deblurring or super-resolution, and the scale smoke, cpu or paper."
            )
        module = deblurring if paper == "deblurring" else super_resolution
        if open_data and module is not deblurring:
            raise ThervisError("Only the deblurring paper uses open data. Leave out --open-data.")
        self.out, self._scale = Path(out), SCALES[paper, scale]
        roots = [Path(one).resolve() for one in (data, *open_data)]
        if inside := [root for root in roots if self.out.resolve().is_relative_to(root)]:
            raise ThervisError(f"{out} lies inside the dataset {inside[0]}. Choose another --out.")
        given = {name: _given(name, source) for name, source in (weights or {}).items()}
        names = tuple(root.name for root in roots[1:])
        self.paper = module.describe(Designer(self._scale, module.FOLDS, given), names)

        known = {table.number: table for table in self.paper.tables}
        if unknown := [number for number in tables or () if number not in known]:
            hint = (
                " Tables 21 to 23 need --open-data." if module is deblurring and not names else ""
            )
            raise ThervisError(
                f"There is no table {unknown[0]}. Choose from {listed(sorted(known), 30)}.{hint}"
            )
        used = {r.network for t in known.values() for m in t.measures for r in runs_behind(m)}
        if unused := sorted(given.keys() - used):
            raise ThervisError(f"This paper does not use {unused[0]}. Leave out its --weights.")
        self._words = ["thervis", "reproduce", paper, "--data", roots[0].name, "--scale", scale]
        for option, values in (
            ("--open-data", names),
            ("--weights", [f"{network}={one.name}" for network, one in given.items()]),
            ("--table", [str(number) for number in tables or ()]),
        ):
            self._words += [option, *values] if values else []
        self._request = {"paper": paper, "scale": scale}
        self._earlier = self._check_folder()

        self.corpus = Corpus(
            roots[0], roots[1:], module is not deblurring, self._scale, module.FOLDS
        )
        self.bench = Workbench(self.corpus, self.out, self._scale.tile)
        digests = self._earlier.get("digests", {})
        if any(digests.get(name, own) != own for name, own in self.corpus.digests.items()) or (
            digests and next(iter(digests)) != self.corpus.main
        ):
            raise ThervisError(f"{out} holds results for other images. Choose another --out.")
        wanted = (one for number in tables or known for one in known[number].measures)
        self.measures = [
            one for one in dict.fromkeys(wanted) if not file_of(one, self.out).exists()
        ]
        runs = dict.fromkeys(run for measure in self.measures for run in runs_behind(measure))
        self.runs = [run for run in runs if not self.bench.is_ready(run)]

    def describe(self) -> dict[str, Any]:
        """The folder's marker. It names datasets without their paths, because it gets shared."""
        command = shlex.join([*self._words, "--out", self.out.resolve().name])
        simulated = " with a simulated thermal stream" * self.corpus.is_simulated
        return {
            "format_version": FORMAT_VERSION,
            **self._request,
            "data": self.corpus.main + simulated,
            "is_simulated": self.corpus.is_simulated,
            "digests": self._earlier.get("digests", {}) | self.corpus.digests,
            "commands": list(dict.fromkeys([*self._earlier.get("commands", ()), command])),
        }

    def minutes_of_use(self) -> float:
        """For running the trained models: to make images for others, and to be scored."""
        minutes = 0.0
        made: dict[tuple[Images, bool], int] = {}  # how many images, for testing or not
        for run in self.runs:
            made[run.images, False] = sum(map(len, self.corpus.for_training(run.images).values()))
        for measure in self.measures:
            if isinstance(measure, Restored | Classified):
                run = measure.run
                count = len(self.corpus.for_testing(run.images, measure.subset))
                if isinstance(measure, Classified):
                    images = measure.images
                    minutes += costs.using_minutes(run, count, CROP)
                elif NETWORKS[run.network].task == "deblur":
                    images = replace(run.images, blur=measure.degradation, deblurrer=run)
                else:
                    side = 200 if measure.degradation.style == "published" else 100
                    minutes += costs.using_minutes(run, count, side)
                    continue
                made[images, True] = max(made.get((images, True), 0), count)
        return minutes + sum(
            costs.using_minutes(run, count, self._scale.tile if images.upscalers else CROP)
            for (images, _), count in made.items()
            for run in images.runs
        )

    def _check_folder(self) -> dict[str, Any]:
        if not (self.out / MARKER).exists():
            if self.out.exists() and (
                self.out.is_file() or entries(self.out) or (self.out / ".gitignore").exists()
            ):
                raise ThervisError(
                    f"{self.out} is in use. Choose a new or empty folder with --out."
                )
            return {}
        earlier = read_marker(self.out)
        if any(earlier[name] != value for name, value in self._request.items()):
            raise ThervisError(
                f"{self.out} holds the {earlier['paper']} paper at the {earlier['scale']} scale. "
                "Choose another --out."
            )
        return earlier


def _given(network: str, source: PathLike) -> Given:
    if network not in NETWORKS:
        raise ThervisError(f"There is no network {network!r}. Choose from: {', '.join(NETWORKS)}.")
    card, wanted = read_weights(source).card, NETWORKS[network]
    if (card.task, set(card.streams)) != (wanted.task, set(wanted.streams)):
        raise ThervisError(
            f"{source} is made to {card.task} {' and '.join(card.streams)} images, "
            f"so it cannot stand in for {network}."
        )
    return Given(Path(source).name, digest(locate(source)), locate(source))


def _duration(minutes: float) -> str:
    if minutes < 120:
        return f"{minutes:.1f} min"
    return f"{minutes / 60:.1f} h" if minutes < 72 * 60 else f"{minutes / 1440:.0f} days"
