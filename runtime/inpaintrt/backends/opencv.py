"""OpenCV's own ONNX runner, which a bare install has."""

import cv2
import numpy as np

from inpaintrt.arrays import Tensors
from inpaintrt.artifacts.metadata import GraphSource, describe_graph, read_info
from inpaintrt.backends.session import DEFAULT_OPTIONS, InferenceSession, SessionOptions
from inpaintrt.errors import BackendUnavailableError, format_install_hint


class OpenCvSession(InferenceSession):
    """Runs `graph` with OpenCV's DNN module, on the CPU.

    Raises:
        BackendUnavailableError: OpenCV cannot load `graph`.
    """

    def __init__(self, graph: GraphSource, options: SessionOptions = DEFAULT_OPTIONS) -> None:
        super().__init__(read_info(graph), options.axes)
        try:
            if isinstance(graph, bytes):
                self._net = cv2.dnn.readNetFromONNX(np.frombuffer(graph, np.uint8))
            else:
                self._net = cv2.dnn.readNetFromONNX(str(graph))
        except cv2.error as error:
            raise BackendUnavailableError(
                f"OpenCV cannot load {describe_graph(graph)} ({error.err}): {format_install_hint('cpu')}"
            ) from error
        self._output_names = self._net.getUnconnectedOutLayersNames()

    def _run(self, inputs: Tensors) -> Tensors:
        for name, array in inputs.items():
            self._net.setInput(array, name)
        return dict(zip(self._output_names, self._net.forward(self._output_names), strict=True))

    def _release(self) -> None:
        del self._net
