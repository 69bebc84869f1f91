"""OpenVINO, imported so that it sends nothing. No other module imports it."""

import io
import sys
import threading
from collections.abc import Sequence
from functools import cache

import numpy as np

# On import, OpenVINO reports to its maker through this package, and makes do without it.
_TELEMETRY = "openvino_telemetry"
_is_ours_to_block = _TELEMETRY not in sys.modules
sys.modules.setdefault(_TELEMETRY, None)  # type: ignore[arg-type]
try:
    import openvino as ov
    from openvino import opset15 as ops
finally:
    if _is_ours_to_block:
        del sys.modules[_TELEMETRY]

__all__ = ["Program", "has_bfloat16", "identity", "ops", "ov"]

# Pinned threads would queue behind those that read and write files, and behind other processes.
_SETTINGS = {"ENABLE_CPU_PINNING": False}


@cache
def _core() -> ov.Core:
    return ov.Core()


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def identity() -> list[object]:
    """The runtime and the processor, on which a compiled program depends."""
    return [
        ov.get_version(),
        _core().get_property("CPU", "FULL_DEVICE_NAME"),
        _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
        np.show_config("dicts")["SIMD Extensions"],
    ]


class Program:
    """A compiled network. It takes a batch for each input, and any thread may call it."""

    def __init__(self, compiled: ov.CompiledModel) -> None:
        self._compiled = compiled
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    @staticmethod
    def compile(model: ov.Model, floats: str = "f32") -> Program:
        """`floats` is f32 or bf16 throughout, or dynamic for the types that the model has."""
        settings = _SETTINGS | {"INFERENCE_PRECISION_HINT": floats}
        return Program(_core().compile_model(model, "CPU", settings))

    @staticmethod
    def from_bytes(content: bytes, floats: str) -> Program:
        settings = _SETTINGS | {"INFERENCE_PRECISION_HINT": floats}
        return Program(_core().import_model(content, "CPU", settings))

    def to_bytes(self) -> bytes:
        self._compiled.export_model(stream := io.BytesIO())
        return stream.getvalue()

    def outputs(self, example: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        """Every output, for a batch of one."""
        inputs = [np.ascontiguousarray(one, np.float32) for one in example]
        with self._lock:
            return tuple(self._request.infer(inputs, share_inputs=True).to_tuple())

    def __call__(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        results = [
            self.outputs([one[number : number + 1] for one in inputs])[0]
            for number in range(len(inputs[0]))
        ]
        return results[0] if len(results) == 1 else np.concatenate(results)
