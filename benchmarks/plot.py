"""Draw the released models' quality, from their cards, against their time for one image."""

import csv
from collections import defaultdict
from pathlib import Path

import cyclopts
from matplotlib.figure import Figure

from thervis.metrics.plots import set_time_axis
from thervis.store.weights import read_weights

_TITLES = {
    "deblur": "Deblurring 300x300 pixels",
    "upscale": "Upscaling 200x200 pixels",
    "classify": "Classifying",
}


def main(
    results: Path = Path("runs/benchmark/results.csv"), out: Path = Path("docs/speed.png")
) -> None:
    """Plot the latest api-one times at the auto precision. A line joins models of one dataset."""
    with results.open() as file:
        times = {
            row[0]: float(row[4]) for row in csv.reader(file) if row[1:3] == ["api-one", "auto"]
        }
    points = defaultdict(list)
    for name, seconds in times.items():
        card = read_weights(name).card
        scores = card.scores[0]["rows"][0]
        quality = scores["top1" if card.task == "classify" else "gain"]
        points[card.task, scores["dataset"]].append((1000 * seconds, quality, name))

    figure = Figure((11, 3.4), layout="constrained")
    panels = dict(zip(_TITLES, figure.subplots(1, 3, sharex=True), strict=True))
    for (task, dataset), models in points.items():
        milliseconds, qualities, _ = zip(*sorted(models), strict=True)
        panels[task].plot(milliseconds, qualities, "o:", label=dataset)
        is_first = len(panels[task].lines) == 1  # Later lines have their names below.
        offset = {"xytext": (0, 5 if is_first else -12), "textcoords": "offset points"}
        for *place, name in models:
            panels[task].annotate(name, place, ha="center", fontsize=8, **offset)
    for task, panel in panels.items():
        quality = "top-1, %" if task == "classify" else "PSNR above the floor, dB"
        panel.set(title=_TITLES[task], ylabel=quality)
        set_time_axis(panel)
        panel.margins(0.2, 0.2)
        if task != "classify":
            panel.set_ylim(0, 1.15 * panel.dataLim.ymax)
        panel.legend(fontsize=8, loc="lower left")
    figure.savefig(out, dpi=100)


if __name__ == "__main__":
    cyclopts.run(main)
