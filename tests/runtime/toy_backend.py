"""A backend outside the packages: ONNX Runtime without graph optimizations."""

import onnxruntime

from inpaintrt.artifacts.metadata import read_graph_bytes, read_info
from inpaintrt.backends.registry import BackendSpec, register_backend
from inpaintrt.backends.session import InferenceSession


class UnoptimizedSession(InferenceSession):
    def __init__(self, graph, options):
        super().__init__(read_info(graph), options.axes)
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(read_graph_bytes(graph), settings, ["CPUExecutionProvider"])

    def _run(self, inputs):
        return {x.name: y for x, y in zip(self.session.get_outputs(), self.session.run(None, inputs), strict=True)}

    def _release(self):
        del self.session


register_backend(BackendSpec("toy", UnoptimizedSession))
