"""Lets the later posts of a viral picture skip the image encoder."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import openvino

from .splitting import Tensors

_BYTES_OF_AN_ENTRY = 1000


class FeatureCache:
    """Remembers what `encode` gave for the pictures that were seen last."""

    def __init__(self, encode: Callable[[Tensors], Tensors], megabytes: float) -> None:
        self._encode = encode
        self._room = megabytes * 1e6
        self._entries: OrderedDict[bytes, Tensors] = OrderedDict()

    def __call__(self, pixels: Any) -> Tensors:
        key = hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()
        if key not in self._entries:
            self._entries[key] = self._encode({"pixels": pixels})
            self._room -= _size(self._entries[key])
        self._entries.move_to_end(key)
        features = self._entries[key]
        while self._room < 0:
            self._room += _size(self._entries.popitem(last=False)[1])
        return dict(features)


def split_at_features(model: Any) -> tuple[Any, Any]:
    """Cuts an image graph into all that follows from the pixels alone, and the rest."""
    sources: dict[str, set[str]] = {}
    features: dict[str, Any] = {}
    readers = []
    for node in model.get_ordered_ops():
        own = node.output(0).get_names() if node.get_type_name() == "Parameter" else set()
        given = [(port, port.get_source_output()) for port in node.inputs()]
        sources[node.get_name()] = own.union(*(sources[v.get_node().get_name()] for _, v in given))
        for port, value in given if "context" in sources[node.get_name()] else ():
            if sources[maker := value.get_node().get_name()] == {"pixels"}:
                features[name := f"{maker}_{value.get_index()}"] = value
                readers.append((port, name))
    stand_ins = {}
    for name, value in features.items():
        stand_in = openvino.opset13.parameter(value.get_partial_shape(), value.get_element_type())
        stand_in.output(0).get_tensor().set_names({name})
        value.get_tensor().set_names({name})
        stand_ins[name] = stand_in
    for port, name in readers:
        port.replace_source_output(stand_ins[name].output(0))
    encoder = openvino.Model([*features.values()], [model.input("pixels").get_node()])
    inputs = [model.input("context").get_node(), *stand_ins.values()]
    return encoder, openvino.Model(model.get_results(), inputs)


def _size(features: Tensors) -> int:
    return _BYTES_OF_AN_ENTRY + sum(values.nbytes for values in features.values())
