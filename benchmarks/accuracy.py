"""What the auto and fast precisions lose against exact, on images that a model never saw."""

from pathlib import Path

import cyclopts
import numpy as np

import thervis
from thervis.data.index import index
from thervis.data.layout import kind_of
from thervis.experiments import scoring
from thervis.experiments.selection import test_items
from thervis.store.weights import read_weights


def main(data: Path, /, *networks: str, most: int | None = None) -> None:
    """Print the PSNR lost, or the share of labels that stay the same.

    Args:
        data: A dataset folder.
        networks: Released names or weight files, all for the same kind of image.
        most: Use at most this many of the test images, evenly spaced.
    """
    items = index([data], kind_of(read_weights(networks[0]).card.streams)).items
    for name in networks:
        card = read_weights(name).card
        unseen, _ = test_items(card, items, None)
        chosen = unseen[:: -(-len(unseen) // (most or len(unseen)))]
        conditions = scoring.restoration_conditions(card.task, card.degradation, stress=False)
        print(f"{name} on {len(chosen)} images of {data.name}")
        for precision in ("exact", "auto", "fast"):
            model = thervis.load(name, precision)
            if card.task == "classify":
                results = np.array([model(it.path, it.photo and it.frame).label for it in chosen])
            else:
                rows = scoring.score_restorer(model, chosen, conditions, seed=0)
                results = np.array([row["psnr"] for row in rows])
            if precision == "exact":
                exact = results
                continue
            if card.task == "classify":
                figures = f"{(results == exact).sum()} the same, {(results == exact).mean():.2%}"
            else:
                lost = exact - results
                figures = f"{lost.mean():.4f} dB lost, at worst {lost.max():.4f}"
            print(f"  {precision}: {figures} ({model.engine.name})", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
