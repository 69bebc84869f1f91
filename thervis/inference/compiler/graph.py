"""A Keras model as a graph of plain nodes, which passes can rewrite."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import keras

type Pads = tuple[tuple[int, int], tuple[int, int]]  # above and below, left and right

NO_PADS: Pads = ((0, 0), (0, 0))
LANES = 16  # Processors compute this many filters at once, so fewer cost as much.


class UntranslatableError(Exception):
    """The model has a layer or an option that the fast form lacks."""


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    kind: str  # a Keras class or activation name, or "affine" or "crop"
    inputs: tuple[Node, ...]
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Conv(Node):
    kind: str = "conv"
    kernel: np.ndarray  # height x width x inputs x outputs
    bias: np.ndarray
    strides: tuple[int, int] = (1, 1)
    pads: Pads | None = NO_PADS  # None is a strided `same`, whose padding depends on the size
    reflects: bool = False
    is_depthwise: bool = False
    stays_float32: bool = False
    pixels: int | None = None  # of its input, if that has a fixed size

    @property
    def window(self) -> tuple[int, int]:
        return self.kernel.shape[0], self.kernel.shape[1]

    @property
    def depth(self) -> int:
        return self.kernel.shape[2]

    @property
    def filters(self) -> int:
        return self.kernel.shape[3]

    @property
    def is_same(self) -> bool:
        """Whether it keeps the size, by padding with zeros."""
        return self.strides == (1, 1) and not self.reflects and self.pads == same_pads(self.window)


def same_pads(window: tuple[int, int]) -> Pads:
    return ((window[0] - 1) // 2, window[0] // 2), ((window[1] - 1) // 2, window[1] // 2)


def crop(image: Node, axes: list[int], start: int, stop: int = 2**63 - 1) -> Node:
    return Node("crop", (image,), {"axes": axes, "start": start, "stop": stop})


def in_order(output: Node) -> Iterator[Node]:
    """Every node that the output needs, each after its inputs."""
    parents, waiting = {}, [output]
    while waiting:
        if (node := waiting.pop()) not in parents:
            parents[node] = node.inputs
            waiting += node.inputs
    return iter(TopologicalSorter(parents).static_order())


def rewrite(output: Node, rule: Callable[[Node, Node | None], Node | None]) -> Node:
    """Replace each node by what `rule` makes of it, if anything.

    The rule also gets the node's input, provided that it is the only one and has no other reader.
    """
    readers = Counter(parent for node in in_order(output) for parent in node.inputs)
    new: dict[Node, Node] = {}
    for old in in_order(output):
        node = replace(old, inputs=tuple(new[parent] for parent in old.inputs))
        is_private = len(old.inputs) == 1 and readers[old.inputs[0]] == 1
        new[old] = rule(node, node.inputs[0] if is_private else None) or node
    return new[output]


def image_path(output: Node) -> set[Node]:
    """The route through the fewest convolutions, by which a restorer passes on the image itself."""
    routes: dict[Node, tuple[int, frozenset[Node]]] = {}
    for node in in_order(output):
        length, route = min(
            (routes[parent] for parent in node.inputs),
            key=lambda entry: entry[0],
            default=(0, frozenset()),
        )
        routes[node] = length + isinstance(node, Conv), route | {node}
    return set(routes[output][1])


# Options that the fast form has only at these values.
_REQUIRED: dict[str, Any] = {
    "data_format": "channels_last",
    "dilation_rate": (1, 1),
    "groups": 1,
    "interpolation": "nearest",
    "constant_values": None,
    "rms_scaling": False,
}


def read_model(model: keras.Model) -> Node:
    """The model's output in inference mode. Weights are float64, so that passes lose nothing."""
    config = model.get_config()
    if "input_layers" not in config or len(model.outputs) > 1:
        raise UntranslatableError("it is not a functional model with one output")
    layers = {layer.name: layer for layer in model.layers}
    entries = [name for name, _, _ in np.reshape(config["input_layers"], (-1, 3))]
    nodes: dict[str, Node] = {}
    for entry in config["layers"]:
        name, kind, options = entry["name"], entry["class_name"], entry["config"]
        if kind == "InputLayer":
            shape = (1, *options["batch_shape"][1:])
            nodes[name] = Node(kind, (), {"shape": shape, "number": entries.index(name)})
            continue
        call, *other_calls = entry["inbound_nodes"]
        if other_calls or not entry["module"].startswith("keras."):
            raise UntranslatableError(f"{name} is shared, or is not one of Keras's own")
        first, *rest = call["args"]
        tensors = list(first) if isinstance(first, list | tuple) else [first]
        options = options | call["kwargs"]
        if kind == "GetItem":
            options["key"] = rest.pop()
        elif kind in ("Add", "Multiply") and rest and isinstance(rest[0], int | float):
            scale, offset = (1, rest.pop()) if kind == "Add" else (rest.pop(), 0)
            kind, options = "Rescaling", {"scale": scale, "offset": offset}
        if options.get("training") or any(
            options.get(option, value) != value for option, value in _REQUIRED.items()
        ):
            raise UntranslatableError(f"{name} has an unusual option")
        if not all(
            isinstance(one, dict) and "keras_history" in one["config"] for one in tensors + rest
        ):
            raise UntranslatableError(f"{name} takes a constant")
        inputs = tuple(nodes[one["config"]["keras_history"][0]] for one in tensors + rest)
        variables = layers[name].weights if name in layers else []
        options |= {one.name: np.asarray(one.numpy(), np.float64) for one in variables}
        node = _simplified(Node(kind, inputs, options | {"shape": tensors[0]["config"]["shape"]}))
        activation = options.get("activation", "linear")
        nodes[name] = node if activation == "linear" else Node(str(activation), (node,))
    return nodes[config["output_layers"][0]]


def _simplified(node: Node) -> Node:
    """One layer, less its activation, in the terms that passes work on."""
    options = node.options
    match node.kind:
        case "Activation" | "Dropout" | "Identity":
            return node.inputs[0]
        case "Conv2D":
            kernel, strides = options["kernel"], tuple(options["strides"])
            pads = same_pads(kernel.shape[:2]) if strides == (1, 1) else None
            _, height, width, _ = options["shape"]
            return Conv(
                inputs=node.inputs,
                kernel=kernel,
                bias=options.get("bias", np.zeros(kernel.shape[3])),
                strides=strides,
                pads=pads if options["padding"] == "same" else NO_PADS,
                pixels=height and width and height * width,
            )
        case "BatchNormalization" if options["axis"] in (-1, len(options["shape"]) - 1):
            deviation = np.sqrt(options["moving_variance"] + options["epsilon"])
            scale = options.get("gamma", 1) / deviation
            offset = options.get("beta", 0) - options["moving_mean"] * scale
            return Node("affine", node.inputs, {"scale": scale, "offset": offset})
        case "Rescaling":
            return Node(
                "affine", node.inputs, {"scale": options["scale"], "offset": options["offset"]}
            )
        case "ZeroPadding2D":
            widths = ((0, 0), *options["padding"], (0, 0))
            return Node("Pad", node.inputs, {"pad_width": widths, "mode": "constant"})
    return node
