"""A last convolution, merged into each of the linear chains whose sum it reads.

In PlantSR the last wide convolution then goes, and the image gets a cheap route of its own, so
that the costly one need not be precise. A merged chain lacks the zeros that padded its inner
layers. The few pixels that this changes are computed by the chain itself, on strips of its input.
"""

import math
from collections import Counter
from dataclasses import replace

from thervis.inference.compiler.graph import LANES, Conv, Node, crop, same_pads
from thervis.inference.compiler.kernels import by_cell, composed

_MOST_TERMS = 5  # Each costs a convolution, so more would outweigh the saving.


def shortcut(node: Node, parent: Node | None) -> Node | None:
    if not (isinstance(node, Conv) and _is_centred(node) and 4 * node.filters <= LANES and parent):
        return None
    terms = _terms(parent)
    if len(terms) > _MOST_TERMS or not all(map(_is_centred, terms)):
        return None
    shares = [
        _merged(
            replace(node, inputs=(term,), kernel=count * node.kernel, bias=node.bias / len(terms))
        )
        for term, count in terms.items()
    ]
    return Node("Add", tuple(shares))


def _is_centred(node: Node) -> bool:
    return isinstance(node, Conv) and node.is_same and node.window in ((3, 3), (5, 5))


def _terms(node: Node) -> Counter[Node]:
    """What nested sums add up, and how often each."""
    return sum(map(_terms, node.inputs), Counter()) if node.kind == "Add" else Counter([node])


def _merged(last: Conv) -> Node:
    convs = [last]
    while isinstance(source := convs[0].inputs[0], Conv) and _is_centred(source):
        convs.insert(0, source)
    whole = last
    for conv in reversed(convs[:-1]):
        whole = composed(conv, whole)
    whole = replace(whole, pads=same_pads(whole.window))
    reach, chain, scale = whole.window[0] // 2, list[Node](convs), 1
    result: Node = whole
    if source.kind == "UpSampling2D" and len(set(source.options["size"])) == 1:
        chain.insert(0, source)
        scale, source = source.options["size"][0], source.inputs[0]
        cells = by_cell(whole, scale, first=-reach)
        cells = replace(cells, inputs=(source,), pads=same_pads(cells.window))
        result = Node("DepthToSpace", (cells,), {"block_size": scale})

    def on_strip(strip: Node) -> Node:
        for link in chain:
            strip = replace(link, inputs=(strip,))
            if isinstance(strip, Conv):
                strip = replace(strip, pixels=None, stays_float32=True)
        return strip

    wrong = reach - convs[0].window[0] // 2
    thickness = math.ceil((wrong + reach) / scale)
    for axis in (1, 2):
        near = crop(on_strip(crop(source, [axis], 0, thickness)), [axis], 0, wrong)
        far = crop(on_strip(crop(source, [axis], -thickness)), [axis], -wrong)
        result = Node("Concatenate", (near, crop(result, [axis], wrong)), {"axis": axis})
        result = Node("Concatenate", (crop(result, [axis], 0, -wrong), far), {"axis": axis})
    return result
