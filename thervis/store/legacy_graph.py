"""Translating the graph in a Keras 2 model file into plain nodes, without running any of it."""

from typing import Any

from thervis.errors import ThervisError

type Node = dict[str, Any]

# For each layer that we accept: its options that affect the output, and its tensors in order.
_POOLING = ("pool_size", "strides", "padding")
LAYERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "InputLayer": ((), ()),
    "Conv2D": (
        ("filters", "kernel_size", "strides", "padding", "dilation_rate", "groups", "use_bias"),
        ("kernel", "bias"),
    ),
    "Dense": (("units", "use_bias"), ("kernel", "bias")),
    "BatchNormalization": (
        ("momentum", "epsilon", "center", "scale"),
        ("gamma", "beta", "moving_mean", "moving_variance"),
    ),
    "PReLU": (("shared_axes",), ("alpha",)),
    "LeakyReLU": ((), ()),
    "Activation": ((), ()),
    "Dropout": (("rate",), ()),
    "Add": ((), ()),
    "Average": ((), ()),
    "Concatenate": (("axis",), ()),
    "Flatten": ((), ()),
    "MaxPooling2D": (_POOLING, ()),
    "AveragePooling2D": (_POOLING, ()),
    "GlobalAveragePooling2D": ((), ()),
    "UpSampling2D": (("size",), ()),
    "ZeroPadding2D": (("padding",), ()),
    "ReflectionPadding2D": (("padding",), ()),
}
# These mean the same in old and new Keras, which is not true of hard_sigmoid, for one.
_ACTIVATIONS = ("linear", "relu", "tanh", "sigmoid", "softmax", "elu", "selu", "softplus")
# Options that we do not carry over, and so accept only at these values.
_REQUIRED: dict[str, tuple[Any, ...]] = {
    "data_format": ("channels_last",),
    "interpolation": ("nearest",),
    "max_value": (None,),
    "negative_slope": (0,),
    "threshold": (0,),
    "renorm": (False,),
    "keepdims": (False,),
}


def translate(model_config: dict[str, Any]) -> tuple[list[Node], list[str]]:
    """The nodes in order, ending with the output, and the names of the inputs."""
    if model_config["class_name"] not in ("Model", "Functional"):
        raise ThervisError(f"it is a {model_config['class_name']} model, not a functional one")
    config = model_config["config"]
    layers = {layer["name"]: layer for layer in config["layers"]}
    inputs = [entry[0] for entry in config["input_layers"]]
    if [entry[0] for entry in config["output_layers"]] != [*layers][-1:]:
        raise ThervisError("it has several outputs, as a generator joined to its discriminator has")

    nodes: list[Node] = []
    for name, layer in layers.items():
        kind, options = layer["class_name"], layer["config"]
        if len(layer["inbound_nodes"]) > 1:
            raise ThervisError(f"its layer {name!r} is used more than once")
        node = {"name": name, "kind": kind, "inputs": _parents(layer), "options": {}}
        if kind == "Lambda" and _is_halving(name, layers, inputs):
            nodes.append(node | {"kind": "Rescaling", "options": {"scale": 0.5}})
            continue
        if kind in ("ReLU", "Softmax"):
            node["kind"], options = "Activation", options | {"activation": kind.lower()}
        if node["kind"] not in LAYERS:
            why = ", whose code thervis will not run" if kind == "Lambda" else ", which is unknown"
            raise ThervisError(f"it has the {kind} layer {name!r}{why}")
        nodes += _with_activation(node | {"options": _options(node, options)}, options)
    return _renamed(nodes, inputs)


def _parents(layer: dict[str, Any]) -> list[str]:
    return [entry[0] for call in layer["inbound_nodes"] for entry in call]


def _is_halving(name: str, layers: dict[str, Any], inputs: list[str]) -> bool:
    """Whether a Lambda stands where PI-NMD halves: after the sum with the image, before a conv."""
    parents = [layers[parent] for parent in _parents(layers[name])]
    children = [layer for layer in layers.values() if name in _parents(layer)]
    return (
        [layer["class_name"] for layer in parents + children] == ["Add", "Conv2D"]
        and len(_parents(parents[0])) == 2
        and len(inputs) == 1
        and inputs[0] in _parents(parents[0])
        and not layers[name]["config"].get("arguments")
    )


def _options(node: Node, given: dict[str, Any]) -> dict[str, Any]:
    kind = node["kind"]
    required = _REQUIRED | {"activation": _ACTIVATIONS}
    if kind != "Concatenate":
        required["axis"] = (-1, 3, [-1], [3], [1])  # the last, of an image or of a vector
    for option, accepted in required.items():
        if option in given and given[option] not in accepted:
            raise ThervisError(f"its layer {node['name']!r} has {option} = {given[option]!r}")
    options = {option: given[option] for option in LAYERS[kind][0] if option in given}
    if kind == "InputLayer":
        options["shape"] = given["batch_input_shape"][1:]
    elif kind == "LeakyReLU":
        options["negative_slope"] = given["alpha"]
    elif kind == "Activation":
        options["activation"] = given["activation"]
    elif kind == "ReflectionPadding2D":
        padding = options["padding"]
        sides = [padding] * 2 if isinstance(padding, int) else padding
        options["padding"] = [[side] * 2 if isinstance(side, int) else side for side in sides]
    return options


def _with_activation(node: Node, given: dict[str, Any]) -> list[Node]:
    """Give a dense layer's activation its own node, so that the logits can be reached."""
    activation = given.get("activation", "linear")
    if node["kind"] == "Activation" or activation == "linear":
        return [node | {"stored_as": node["name"]}]
    if node["kind"] == "Conv2D":
        options = node["options"] | {"activation": activation}
        return [node | {"stored_as": node["name"], "options": options}]
    linear = f"{node['name']} linear"
    return [
        node | {"name": linear, "stored_as": node["name"]},
        node | {"kind": "Activation", "inputs": [linear], "options": {"activation": activation}},
    ]


def _renamed(nodes: list[Node], inputs: list[str]) -> tuple[list[Node], list[str]]:
    """Names that current Keras accepts, with a classifier's head named as ours are."""
    names = {node["name"]: node["name"].replace("/", ".") for node in nodes}
    for reserved in names.keys() & {"logits", "probabilities"}:
        names[reserved] += "_original"
    if [node["kind"] for node in nodes[-2:]] == ["Dense", "Activation"]:
        names |= {nodes[-2]["name"]: "logits", nodes[-1]["name"]: "probabilities"}
    return [
        node | {"name": names[node["name"]], "inputs": [names[name] for name in node["inputs"]]}
        for node in nodes
    ], [names[name] for name in inputs]
