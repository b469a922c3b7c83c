"""Recovering the network alone from a crop or frame graph, without the onnx package."""

import base64
import zlib

from inpaintrt.artifacts.metadata import parse_metadata
from inpaintrt.artifacts.protobuf import iterate_fields
from inpaintrt.errors import DamagedArtifactError

NETWORK_KEY = "network"  # metadata: the network's own ModelProto without its initializers, compressed
_GRAPH_FIELD, _INITIALIZER_FIELD, _NAME_FIELD = 7, 5, 8  # ModelProto.graph, GraphProto.initializer, TensorProto.name


def encode_network(model_without_initializers: bytes) -> str:
    return base64.b64encode(zlib.compress(model_without_initializers, 9)).decode()


def _encode_header(number: int, length: int) -> bytes:
    """The tag and varint length of a length-delimited field."""
    header = [number << 3 | 2]
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length])


def _get_name(tensor: memoryview) -> bytes:
    return next(bytes(tensor[span]) for number, span in iterate_fields(tensor) if number == _NAME_FIELD)


def extract_network(model: bytes) -> bytes:
    """Return the serialized graph of the network inside `model`, which shares its initializers.

    Raises:
        DamagedArtifactError: `model` does not describe its network.
    """
    try:
        network = zlib.decompress(base64.b64decode(parse_metadata(model)[NETWORK_KEY]))
        (own_span,) = (span for number, span in iterate_fields(network) if number == _GRAPH_FIELD)
        (graph,) = (memoryview(model)[span] for number, span in iterate_fields(model) if number == _GRAPH_FIELD)
    except (KeyError, ValueError, zlib.error) as error:
        raise DamagedArtifactError(f"the graph's {NETWORK_KEY!r} metadata is damaged: export it again") from error

    graph_fields: list[bytes | memoryview] = [network[own_span]]
    for number, span in iterate_fields(graph):
        if number == _INITIALIZER_FIELD and _get_name(graph[span]) in network:  # a stage's are of no use to it
            graph_fields += [_encode_header(number, span.stop - span.start), graph[span]]
    start = own_span.start - len(_encode_header(_GRAPH_FIELD, own_span.stop - own_span.start))
    header = _encode_header(_GRAPH_FIELD, sum(map(len, graph_fields)))
    return b"".join([network[:start], header, *graph_fields, network[own_span.stop :]])
