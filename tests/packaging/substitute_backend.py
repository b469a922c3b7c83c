"""A Python-based Triton backend that substitutes for `onnxruntime`, which NVIDIA's server wheel does not include."""

import json
from pathlib import Path

import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments):
        name = json.loads(arguments["model_config"])["default_model_filename"]
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_mem_reuse = 1, False  # planning the reuse is slow
        path = Path(arguments["model_repository"], arguments["model_version"], name)
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def execute(self, requests):
        return [self._run_request(request) for request in requests]

    def _run_request(self, request):
        names = [output.name for output in self._session.get_outputs()]
        outputs = self._session.run(names, {tensor.name(): tensor.as_numpy() for tensor in request.inputs()})
        return triton.InferenceResponse(list(map(triton.Tensor, names, outputs)))
