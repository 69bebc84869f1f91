"""Choosing a network's arithmetic: the quickest that stays within a precision's tolerance."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from thervis.inference.compiler import runtime
from thervis.inference.compiler.graph import (
    Conv,
    Node,
    UntranslatableError,
    image_path,
    in_order,
    read_model,
)
from thervis.inference.compiler.int8 import Spread
from thervis.inference.compiler.lowering import Lowering
from thervis.inference.compiler.passes import optimise
from thervis.inference.compiler.runtime import Program
from thervis.inference.precision import Precision
from thervis.store.card import Card

if TYPE_CHECKING:
    import keras

# The largest `probes.error` that a reduced form may have.
_TOLERANCES = {
    "upscale": {"auto": 0.3, "fast": 0.8},
    # A deblurred photo's own error is twice as large, which hides more of int8's noise.
    "deblur": {"auto": 0.3, "fast": 1.6},
    "classify": {"auto": 0.08, "fast": 0.2},
}
_FEW_CHANNELS = 24
_CALIBRATION, _CHECK = range(12), range(12, 20)  # seeds of probes


@dataclass(frozen=True)
class Form:
    name: str
    floats: str  # as `Program.compile` takes it
    has_int8: bool = False


FLOAT32 = Form("float32", "f32")
BFLOAT16 = Form("bfloat16", "bf16")
BFLOAT16_BRANCHES = Form("bfloat16, with the image in float32", "dynamic")
INT8 = Form("int8 and float32", "f32", has_int8=True)
INT8_BFLOAT16 = Form("int8 and bfloat16", "bf16", has_int8=True)


class Compiler:
    def __init__(self, model: keras.Model, card: Card) -> None:
        self._card, self._shapes = card, [one.shape for one in model.inputs]
        self._graph = read_model(model)

    def best(self, precision: Precision) -> tuple[Form, bytes]:
        """The first of the precision's forms that passes the check, and its program."""
        try:
            in_float32 = self.compile(FLOAT32)
        except RuntimeError as failure:
            raise UntranslatableError("the runtime refuses it") from failure
        for form in self.candidates(precision):
            try:
                content = self.compile(form)
                error = self._error(in_float32, Program.from_bytes(content, form.floats))
            except RuntimeError:  # The runtime lacks some operation in this arithmetic.
                continue
            if error <= _TOLERANCES[self._card.task][precision]:
                return form, content
        return FLOAT32, in_float32

    def candidates(self, precision: Precision) -> list[Form]:
        """The reduced forms that this precision allows on this CPU, quickest first."""
        is_restorer = self._card.task != "classify"
        wants_int8 = precision == "fast" and bool(self._int8_convs)
        allowed = {
            INT8_BFLOAT16: wants_int8 and not is_restorer and runtime.has_bfloat16(),
            INT8: wants_int8,
            BFLOAT16_BRANCHES if is_restorer else BFLOAT16: runtime.has_bfloat16(),
        }
        return [form for form, is_allowed in allowed.items() if is_allowed]

    def compile(self, form: Form) -> bytes:
        if form == FLOAT32:
            lowering = Lowering(optimise(self._graph, with_winograd=True), with_winograd=True)
        else:
            lowering = Lowering(
                self._reduced_graph,
                in_bfloat16=self._branches if form == BFLOAT16_BRANCHES else (),
                in_int8=self._spreads if form.has_int8 else None,
            )
        return Program.compile(lowering.model(), form.floats).to_bytes()

    @cached_property
    def _reduced_graph(self) -> Node:
        return optimise(self._graph, with_winograd=False)

    @cached_property
    def _image_path(self) -> set[Node]:
        return set() if self._card.task == "classify" else image_path(self._reduced_graph)

    @cached_property
    def _branches(self) -> set[Node]:
        """Convolutions with many channels that do not carry the image, and what follows them."""
        found: set[Node] = set()
        for node in in_order(self._reduced_graph):
            if isinstance(node, Conv):
                belongs = max(node.depth, node.filters) > _FEW_CHANNELS and not node.stays_float32
            else:
                belongs = not found.isdisjoint(node.inputs)
            if belongs and node not in self._image_path:
                found.add(node)
        return found

    @cached_property
    def _int8_convs(self) -> list[Conv]:
        convs = (node for node in in_order(self._reduced_graph) if isinstance(node, Conv))
        return [conv for conv in convs if conv in self._branches and conv.depth > _FEW_CHANNELS]

    @cached_property
    def _spreads(self) -> dict[Node, Spread]:
        watcher = Program.compile(Lowering(self._reduced_graph).model(self._int8_convs))
        seen = [watcher.outputs(probe)[1:] for probe in self._probes(_CALIBRATION)]
        return dict(zip(self._int8_convs, map(Spread.of, zip(*seen, strict=True)), strict=True))

    def _error(self, in_float32: bytes, reduced: Program) -> float:
        from thervis.inference.compiler import probes

        inputs = [np.concatenate(one) for one in zip(*self._probes(_CHECK), strict=True)]
        expected = Program.from_bytes(in_float32, FLOAT32.floats)(inputs)
        return probes.error(self._card, expected, reduced(inputs))

    def _probes(self, seeds: range) -> list[list[np.ndarray]]:
        from thervis.inference.compiler import probes  # Late: float32 alone does without.

        return probes.probes(self._card, self._shapes, seeds)
