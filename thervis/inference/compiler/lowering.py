"""A graph as an OpenVINO model."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from thervis.inference.compiler import int8, winograd
from thervis.inference.compiler.graph import NO_PADS, Conv, Node, UntranslatableError, in_order
from thervis.inference.compiler.runtime import ops, ov

_TO_PLANAR, _FROM_PLANAR = [0, 3, 1, 2], [0, 2, 3, 1]

_ACTIVATIONS: dict[str, Callable[[ov.Node], ov.Node]] = {
    "Erf": ops.erf,
    "relu": ops.relu,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
}
_MERGES: dict[str, Callable[[ov.Node, ov.Node], ov.Node]] = {
    "Add": ops.add,
    "Average": ops.add,
    "Multiply": ops.multiply,
}
_REDUCTIONS = {"Max": ops.reduce_max, "Mean": ops.reduce_mean, "Min": ops.reduce_min}


class Lowering:
    """Keras puts channels last. OpenVINO's convolutions take them first, which is called planar.

    Each node is made in the layout that suits it, and converted where a reader needs the other.
    """

    def __init__(
        self,
        output: Node,
        with_winograd: bool = False,
        in_bfloat16: Collection[Node] = (),
        in_int8: Mapping[Node, int8.Spread] | None = None,
    ) -> None:
        self._output, self._in_int8 = output, in_int8 or {}
        self._made: dict[Node, tuple[ov.Node, bool]] = {}
        self._shared: dict[tuple[object, ...], Any] = {}
        self._parameters: dict[int, ov.Node] = {}
        self._winograd_filters: Counter[tuple[object, ...]] = Counter()
        nodes = list(in_order(output))
        for node in nodes:
            if with_winograd and isinstance(node, Conv):
                self._winograd_filters[_view(node)] += node.filters
        for node in nodes:
            self._type = "bf16" if node in in_bfloat16 else "f32"
            self._made[node] = self._lower(node)
        self._type = "f32"

    def model(self, watching: Sequence[Conv] = ()) -> ov.Model:
        """Its outputs are the network's, then the spread of each watched convolution's input."""
        spreads = [int8.Spread.watch(self._get(conv.inputs[0], True)) for conv in watching]
        parameters = [self._parameters[number] for number in sorted(self._parameters)]
        return ov.Model([self._get(self._output, False), *spreads], parameters)

    def _once[T](self, key: tuple[object, ...], make: Callable[[], T]) -> T:
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def _get(self, node: Node, planar: bool) -> ov.Node:
        """A node's value in one layout, and in the type of the node that is being made."""

        def converted() -> ov.Node:
            value, is_planar = self._made[node]
            if is_planar != planar:
                value = ops.transpose(value, _TO_PLANAR if planar else _FROM_PLANAR)
            return self._typed(value)

        return self._once((node, planar, self._type), converted)

    def _typed(self, value: ov.Node) -> ov.Node:
        is_right = value.get_element_type().get_type_name() == self._type
        return value if is_right else ops.convert(value, self._type)

    def _constant(self, values: Any, planar: bool = False) -> ov.Node:
        """Values that broadcast over a tensor with its channels last, for either layout."""
        array = np.asarray(values, np.float32)
        if planar:
            array = np.array(array, ndmin=4).transpose(_TO_PLANAR)
        return self._typed(ops.constant(array.copy()))

    def _lower(self, node: Node) -> tuple[ov.Node, bool]:
        if node.kind == "InputLayer":
            shape = [side or -1 for side in node.options["shape"]]
            parameter = self._parameters[node.options["number"]] = ops.parameter(shape, np.float32)
            return parameter, False
        if isinstance(node, Conv):
            return self._convolution(node)
        # The last input is the freshest, and the likeliest to fuse with this node.
        planar = self._made[node.inputs[-1]][1] and all(map(self._is_image, node.inputs))
        if value := self._elementwise(node, planar):
            return value, planar
        if value := self._spatial(node):
            return value, True
        return self._general(node, *(self._get(parent, False) for parent in node.inputs)), False

    def _is_image(self, node: Node) -> bool:
        return len(self._made[node][0].get_output_partial_shape(0)) == 4

    def _convolution(self, conv: Conv) -> tuple[ov.Node, bool]:
        (parent,), bias, planar = conv.inputs, conv.bias, False
        filters = self._winograd_filters[_view(conv)]
        is_pointwise = (conv.window, conv.strides, conv.pads) == ((1, 1), (1, 1), NO_PADS)
        if filters and winograd.pays(conv, filters):
            tiles = self._once(_view(conv), lambda: winograd.Tiles(self._get(parent, False), conv))
            value = tiles.convolve(conv)
        elif filters and is_pointwise and conv.filters <= conv.depth and not self._made[parent][1]:
            kernel = self._constant(conv.kernel[0, 0])
            value = ops.matmul(self._get(parent, False), kernel, False, False)
        else:
            image, planar = self._get(parent, True), True
            if spread := self._in_int8.get(conv):
                image = self._once((parent, "int8"), lambda: int8.quantised_input(image, spread))
                kernel, bias = int8.quantised_weights(conv, spread)
            else:
                turned = conv.kernel.transpose(3, 2, 0, 1)
                kernel = self._constant(turned[:, None] if conv.is_depthwise else turned)
            value = _direct(conv, image, kernel)
        return (value + self._constant(bias, planar) if bias.any() else value), planar

    def _elementwise(self, node: Node, planar: bool) -> ov.Node | None:
        options = node.options
        x, *others = (self._get(parent, planar) for parent in node.inputs)
        match node.kind:
            case kind if kind in _ACTIVATIONS:
                return _ACTIVATIONS[kind](x)
            case kind if kind in _MERGES:
                if len({len(one.get_output_partial_shape(0)) for one in (x, *others)}) > 1:
                    raise UntranslatableError("it merges tensors of different ranks")
                total = reduce(_MERGES[kind], others, x)
                return total * self._constant(1 / len(node.inputs)) if kind == "Average" else total
            case "affine":
                scale, offset = (
                    self._constant(options[one], planar) for one in ("scale", "offset")
                )
                return x * scale + offset
            case "PReLU":
                return ops.prelu(x, self._constant(options["alpha"][None], planar))
            case "LeakyReLU":
                return ops.prelu(x, self._constant([options["negative_slope"]]))
            case "Concatenate":
                axis = _TO_PLANAR.index(options["axis"] % 4) if planar else options["axis"]
                return ops.concat([x, *others], axis)
        return None

    def _spatial(self, node: Node) -> ov.Node | None:
        options = node.options

        def image() -> ov.Node:
            return self._get(node.inputs[0], True)

        match node.kind:
            case "DepthToSpace":
                return ops.depth_to_space(image(), "blocks_first", options["block_size"])
            case "crop":
                axes = [_TO_PLANAR.index(axis) for axis in options["axes"]]
                bounds = ([one] * len(axes) for one in (options["start"], options["stop"], 1))
                return ops.slice(image(), *bounds, axes)
            case "UpSampling2D":
                scales = np.array(options["size"], np.float32)
                return ops.interpolate(image(), scales, "nearest", "scales", axes=[2, 3])
            case "MaxPooling2D" | "AveragePooling2D" if options["padding"] == "valid":
                strides, window, none = list(options["strides"]), list(options["pool_size"]), [0, 0]
                if node.kind == "AveragePooling2D":
                    return ops.avg_pool(image(), strides, none, none, window, True)
                return ov.opset1.max_pool(image(), strides, none, none, window)
        return None

    def _general(self, node: Node, x: ov.Node, *others: ov.Node) -> ov.Node:
        options = node.options
        match node.kind:
            case "Dense" | "EinsumDense" | "Matmul":
                right = others[0] if others else self._constant(options["kernel"])
                if "equation" in options:
                    product = ops.einsum([x, right], options["equation"])
                else:
                    product = ops.matmul(x, right, False, False)
                return product + self._constant(options["bias"]) if "bias" in options else product
            case "softmax" | "Softmax" if isinstance(options.get("axis", -1), int):
                return ops.softmax(x, options.get("axis", -1))
            case "Flatten":
                return ops.reshape(x, [0, -1], True)
            case "Reshape" if "newshape" in options:
                return ops.reshape(x, list(options["newshape"]), False)
            case "Transpose" if options["axes"]:
                return ops.transpose(x, list(options["axes"]))
            case "Stack":
                axis = options["axis"]
                return ops.concat([ops.unsqueeze(one, axis) for one in (x, *others)], axis)
            case "GetItem":
                return _item(x, options["key"])
            case "OnesLike":
                return ops.broadcast(self._constant(1), ops.shape_of(x))
            case "Pad" if options["mode"] in ("constant", "reflect"):
                before, after = np.array(options["pad_width"]).T.tolist()
                return ops.pad(x, before, after, options["mode"])
            case "GlobalAveragePooling2D":
                return ops.reduce_mean(x, [1, 2], options["keepdims"])
            case kind if kind in _REDUCTIONS and options["axis"] is not None:
                return _REDUCTIONS[kind](x, np.ravel(options["axis"]), options["keepdims"])
            case "UnitNormalization":
                return ops.normalize_l2(x, np.ravel(options["axis"]), 1e-14, "max")
            case "LayerNormalization" if list(options["axis"]) == [len(options["shape"]) - 1]:
                normal = ops.mvn(x, ops.constant([-1]), True, options["epsilon"], "inside_sqrt")
                gamma, beta = options.get("gamma", 1), options.get("beta", 0)
                return normal * self._constant(gamma) + self._constant(beta)
        raise UntranslatableError(f"it has a {node.kind} of a kind that the fast form lacks")


def _view(conv: Conv) -> tuple[object, ...]:
    """Convolutions with the same view read the same patches."""
    return conv.inputs, conv.window, conv.strides, conv.pads, conv.reflects


def _direct(conv: Conv, image: ov.Node, kernel: ov.Node) -> ov.Node:
    before, after = np.array(conv.pads or NO_PADS).T.tolist()
    if conv.reflects:
        image = ops.pad(image, [0, 0, *before], [0, 0, *after], "reflect")
        before = after = [0, 0]
    convolve = ops.group_convolution if conv.is_depthwise else ops.convolution
    mode = "explicit" if conv.pads else "same_upper"
    return convolve(image, kernel, list(conv.strides), before, after, [1, 1], mode)


def _item(x: ov.Node, key: Any) -> ov.Node:
    """`x[key]`, for a key of integers and forward slices as Keras stores them."""
    parts = key if isinstance(key, tuple) else (key,)
    for axis, part in reversed(list(enumerate(parts))):
        if isinstance(part, int):
            x = ops.gather(x, part, axis)
            continue
        is_slice = isinstance(part, dict) and part["class_name"] == "__slice__"
        if not is_slice or part["config"]["step"] or isinstance(key, list):
            raise UntranslatableError("it indexes a tensor in an unusual way")
        start, stop = part["config"]["start"], part["config"]["stop"]
        if (start, stop) != (None, None):
            x = ops.slice(x, [start or 0], [2**31 - 1 if stop is None else stop], [1], [axis])
    return x
