"""Reading a graph's inner tensors, without the onnx package."""

import base64
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from inpaintrt.artifacts.metadata import parse_metadata
from inpaintrt.artifacts.protobuf import Message, encode_field, iterate_fields
from inpaintrt.errors import DamagedArtifactError

_GRAPH = 7  # of ModelProto
_NODE, _GRAPH_NAME, _INITIALIZER, _INPUT, _OUTPUT = 1, 2, 5, 11, 12  # of GraphProto
_NODE_INPUT, _NODE_OUTPUT, _TENSOR_NAME = 1, 2, 8
# The rest of a NodeProto that casts to uint8, and of a ValueInfoProto of that type.
_CAST_TO_UINT8 = encode_field(4, b"Cast") + encode_field(5, encode_field(1, b"to") + b"\x18\x02\xa0\x01\x02")
_UINT8_TYPE = encode_field(2, encode_field(1, b"\x08\x02"))
VIEW_OPERATORS = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")  # they change no value
_Node = TypeVar("_Node")
_Tensor = TypeVar("_Tensor")


def _list_fields(message: Message, number: int) -> list[memoryview]:
    return [memoryview(message)[span] for found, span in iterate_fields(message) if found == number]


def _list_names(message: Message, number: int) -> list[str]:
    return [bytes(name).decode() for name in _list_fields(message, number)]


def _list_graph_fields(model: bytes, number: int) -> list[memoryview]:
    return [found for graph in _list_fields(model, _GRAPH) for found in _list_fields(graph, number)]


def _replace_graph(model: bytes, fields: Iterable[bytes], weights: Iterable[memoryview]) -> bytes:
    """Return `model` with a graph of the encoded `fields` and the initializers `weights`."""
    parts, start = [encode_field(_GRAPH, b"".join([*fields, *(encode_field(_INITIALIZER, x) for x in weights)]))], 0
    for number, span in iterate_fields(model):
        if number == _GRAPH:
            parts.append(model[start : span.stop - len(encode_field(_GRAPH, model[span]))])
            start = span.stop
    return b"".join([*parts, model[start:]])


def list_required_nodes(nodes: Sequence[tuple[Iterable[str], Iterable[str], _Node]], names: list[str]) -> list[_Node]:
    """Return the nodes that the tensors `names` depend on. `nodes` are sorted, each after its inputs and outputs."""
    required, selected = set(names), []
    for inputs, outputs, node in reversed(nodes):
        if required.intersection(outputs):
            required.update(inputs)
            selected.append(node)
    return selected[::-1]


def find_variable_tensors(
    nodes: Iterable[tuple[Iterable[_Tensor], Iterable[_Tensor], str]], inputs: Iterable[_Tensor]
) -> set[_Tensor]:
    """Return the tensors that depend on the values of `inputs`. `nodes` are sorted: inputs, outputs and operator."""
    variables = set(inputs)
    for operands, outputs, operator in nodes:
        is_implicit = operator in ("If", "Loop", "Scan")  # a subgraph may read any tensor
        if operator not in ("Shape", "Size") and (is_implicit or variables.intersection(operands)):
            variables.update(outputs)
    return variables


def find_tensor(model: bytes, names: Iterable[str]) -> str | None:
    """Return the first of `names` that a node of `model` computes. Another tool may have renamed them all."""
    computed = {name for node in _list_graph_fields(model, _NODE) for name in _list_names(node, _NODE_OUTPUT)}
    return next((name for name in names if name in computed), None)


def select_outputs(model: bytes, outputs: Mapping[str, str]) -> bytes:
    """Return `model` with uint8 outputs that are its inner tensors, and only the nodes that those need."""
    described = [
        (_list_names(x, _NODE_INPUT), _list_names(x, _NODE_OUTPUT), x) for x in _list_graph_fields(model, _NODE)
    ]
    nodes = list_required_nodes(described, list(outputs.values()))
    fields = [encode_field(_GRAPH_NAME, b"inpaintrt"), *(encode_field(_NODE, node) for node in nodes)]
    fields += [encode_field(_INPUT, value) for value in _list_graph_fields(model, _INPUT)]
    for name, tensor in outputs.items():
        cast = encode_field(_NODE_INPUT, tensor.encode()) + encode_field(_NODE_OUTPUT, name.encode()) + _CAST_TO_UINT8
        fields += [encode_field(_NODE, cast), encode_field(_OUTPUT, encode_field(1, name.encode()) + _UINT8_TYPE)]
    used = {name for node in nodes for name in _list_names(node, _NODE_INPUT)}
    weights = (x for x in _list_graph_fields(model, _INITIALIZER) if _list_names(x, _TENSOR_NAME)[0] in used)
    return _replace_graph(model, fields, weights)


def extract_network(model: bytes) -> bytes:
    """Return the network that a crop or frame graph of format version 1 describes in its metadata.

    Raises:
        DamagedArtifactError: `model` does not describe its network.
    """
    try:
        network = zlib.decompress(base64.b64decode(parse_metadata(model)["network"]))
    except (KeyError, ValueError, zlib.error) as error:
        raise DamagedArtifactError("the graph's 'network' metadata is damaged: export it again") from error
    weights = (x for x in _list_graph_fields(model, _INITIALIZER) if bytes(_list_fields(x, _TENSOR_NAME)[0]) in network)
    return _replace_graph(network, map(bytes, _list_fields(network, _GRAPH)), weights)
