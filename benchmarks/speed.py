"""Time thervis and the baselines in turn, and report medians, ratios and peak memory."""

import csv
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import contestants
import cyclopts
import workloads

from thervis.store.weights import read_weights, released

Case = Literal["bare", "api-one", "api-folder", "api-12mp", "cli-one", "cli-folder", "cli-12mp"]
Contestant = Literal["keras", "openvino", "exact", "auto", "fast"]
MANY = cyclopts.Parameter(consume_multiple=True, negative=())


def main(
    *networks: str,
    cases: Annotated[tuple[Case, ...], MANY] = ("bare", "api-one", "cli-one"),
    only: Annotated[tuple[Contestant, ...], MANY] = ("keras", "openvino", "auto", "fast"),
    repeats: int = 5,
    scratch: Path = Path("runs/benchmark"),
) -> None:
    """Time thervis and the baselines in turn. Run it on a quiet machine.

    Args:
        networks: Released names. The default is all of them.
        cases: bare is the network alone at the papers' size. The others are the Python API and
            the command, on one image, a folder of 200 or a photo of 12 megapixels.
        only: The baselines and precisions to time.
        repeats: How many turns each gets. 0 only prepares the files.
        scratch: The folder for pictures, exported networks and results.csv.
    """
    scratch = scratch.resolve()
    os.environ["THERVIS_CACHE"] = str(scratch / "cache")
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Installed packages have bytecode. Without it, importing TensorFlow would flatter thervis.
    os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    amounts = {"one", *(case.partition("-")[2] for case in cases if case != "bare")}
    for name in networks or released():
        with _process() as process:
            process.submit(workloads.prepare, scratch, name, amounts).result()
        for case in cases if repeats else ():
            _report(scratch, name, case, _measure(scratch, name, case, only, repeats))


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _measure(
    scratch: Path, name: str, case: str, entrants: tuple[str, ...], repeats: int
) -> dict[str, list[contestants.Measurement]]:
    with ExitStack() as stack:
        if case.startswith("cli"):
            # Only Keras has a script, and that takes one stream.
            has_script = len(read_weights(name).card.streams) == 1
            absent = ("openvino",) if has_script else contestants.BASELINES
            entrants = tuple(one for one in entrants if one not in absent)

            def turn(entrant: str) -> contestants.Measurement:
                return contestants.time_command(scratch, name, case, entrant)
        else:
            processes = {one: stack.enter_context(_process()) for one in entrants}
            for ready in [
                process.submit(contestants.set_up, scratch, name, case, entrant)
                for entrant, process in processes.items()
            ]:
                ready.result()

            def turn(entrant: str) -> contestants.Measurement:
                time.sleep(0.05)  # The last one's threads spin for a moment before they rest.
                return processes[entrant].submit(contestants.time_job).result()

        rounds = [[turn(entrant) for entrant in entrants] for _ in range(repeats)]
    return {entrant: [one[at] for one in rounds] for at, entrant in enumerate(entrants)}


def _report(
    scratch: Path, name: str, case: str, measured: dict[str, list[contestants.Measurement]]
) -> None:
    medians = {one: statistics.median(s for s, _ in turns) for one, turns in measured.items()}
    print(f"\n{name}, {case}")
    with (scratch / "results.csv").open("a", newline="") as file:
        for entrant, turns in measured.items():
            seconds, peak = medians[entrant], max(gigabytes for _, gigabytes in turns)
            ratios = "".join(
                f"  {medians[one] / seconds:5.2f}x {one}"
                for one in contestants.BASELINES
                if one in medians
            )
            print(f"  {entrant:<9}{seconds:8.3f} s  {peak:5.2f} GB{ratios}", flush=True)
            csv.writer(file).writerow([name, case, entrant, len(turns), seconds, peak])


if __name__ == "__main__":
    cyclopts.run(main)
