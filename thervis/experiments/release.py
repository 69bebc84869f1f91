"""Turning a run into a weight file to share: float16, with test scores on its card."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from thervis.errors import ThervisError
from thervis.experiments.evaluation import Evaluation, evaluate
from thervis.files import PathLike
from thervis.store.weights import read_weights


def pack(
    source: PathLike, out: Path, data: Sequence[Path], licence: str, notes: Sequence[str] = ()
) -> Evaluation:
    """Write `source` to `out`. The scores are those of the float16 tensors that get stored."""
    if out.exists():
        raise ThervisError(f"{out} exists already. Remove it or choose another --out.")
    weights = read_weights(source).as_float16()
    with tempfile.TemporaryDirectory() as scratch:
        weights.save(Path(scratch, out.name))
        evaluation = evaluate(Path(scratch, out.name), data)
    if evaluation.problems:
        raise ThervisError("\n".join(evaluation.problems))
    card = replace(
        weights.card,
        training=weights.card.training | {"data_licence": licence},
        scores=[{"protocol": evaluation.protocol, "rows": evaluation.records()}],
        notes=(*weights.card.notes, *notes),
    )
    replace(weights, card=card).save(out)
    return evaluation
