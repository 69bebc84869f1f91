"""Choosing the images on which a model may fairly be scored."""

from collections.abc import Sequence

from thervis.data.index import Item
from thervis.data.splits import split
from thervis.errors import ThervisError, listed
from thervis.store.card import Card


def test_items(card: Card, items: Sequence[Item], fold: int | None) -> tuple[list[Item], str]:
    """The items to score, and a phrase that says how they were chosen."""
    settings = card.training.get("settings", {})
    by_group = settings.get("split_by", "group") == "group"
    seen = set(card.seen or ())
    familiar = {item for item in items if item.digest in seen or (by_group and item.origin in seen)}
    if by_group:
        groups = {item.group for item in familiar}
        familiar = {item for item in items if item.group in groups}

    if fold is None and not any(item.part for item in items):
        chosen, how = list(items), "all images"
    else:
        # The papers use two folds for deblurring and three for super-resolution.
        papers_folds = 3 if card.task == "upscale" or len(card.streams) > 1 else 2
        folds, seed = settings.get("folds", papers_folds), settings.get("seed", 0)
        own_fold = settings.get("fold", 0)
        number = own_fold if fold is None else fold
        chosen = split(items, number, folds, settings.get("validation", 0.1), seed, by_group).test
        how = "the test part" if any(item.part for item in items) else f"fold {number} of {folds}"
        if number != own_fold and any(item.digest in seen for item in chosen):
            raise ThervisError(
                f"This model was trained on images of fold {number}. Leave out --fold to score "
                "it on the images that it never saw."
            )

    unseen = [item for item in chosen if item not in familiar]
    if not unseen:
        raise ThervisError(
            f"No image in {listed([*{item.root for item in items}])} is left to test on: this "
            "model was trained or validated on them or their groups. Give other images."
        )
    if card.seen is None:
        return unseen, f"{how}; the model's training fold is unknown, so it may have seen them"
    if len(unseen) < len(chosen):
        return unseen, f"{how}, less {len(chosen) - len(unseen)} that training saw or is linked to"
    return unseen, f"{how}, none of which training saw"
