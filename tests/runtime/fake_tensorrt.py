"""A strict double of TensorRT's bindings that computes with ONNX Runtime. Its public names are all real ones."""

import enum
import json
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np
import onnxruntime

VERSIONS = {"10.3": "tensorrt", "10.16": "tensorrt", "11.4": "tensorrt", "rtx1.7": "tensorrt_rtx"}
_SCRATCH = 4096
_RTX_ONLY = ("ComputeCapability", "DynamicShapesKernelSpecializationStrategy", "IRuntimeCache", "IRuntimeConfig")


def list_public_names(module):
    for name, value in vars(module).items():
        if not name.startswith("_"):
            yield name
            members = getattr(value, "__members__", vars(value) if isinstance(value, type) else ())
            yield from (f"{name}.{member}" for member in members if not member.startswith("_"))


def make_fake_tensorrt(version, gpu):
    rtx = version.startswith("rtx")
    NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"STRONGLY_TYPED": int(version.startswith("10"))})
    MemoryPoolType = enum.Enum("Pool", ["WORKSPACE"])
    BuilderFlag = enum.Enum("BuilderFlag", ["TF32", *(["REQUIRE_USER_ALLOCATION"] if rtx else [])])
    ExecutionContextAllocationStrategy = enum.Enum("Strategy", ["USER_MANAGED"])
    ComputeCapability = enum.Enum("ComputeCapability", ["CURRENT", "SM75", "SM86"])
    DynamicShapesKernelSpecializationStrategy = enum.Enum("Specialization", ["EAGER"])

    def record_call(call):
        """Return whether the call succeeds."""
        gpu.calls.append(call)
        return call not in gpu.failing

    class Strict:
        def __setattr__(self, name, value):
            assert name.startswith("_") or isinstance(getattr(type(self), name, None), property), (
                f"{name} cannot be set"
            )
            super().__setattr__(name, value)

    class ILogger:
        Severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO"], start=0)

    class INetworkDefinition(Strict):
        pass

    class OnnxParser(Strict):
        def __init__(self, network, logger):
            self._network = network

        def parse(self, model):
            self._network._onnx = model
            return True

    class IOptimizationProfile(Strict):
        def __init__(self):
            self._shapes = {}

        def set_shape(self, input, min, opt, max):
            assert np.less_equal(min, opt).all() and np.less_equal(opt, max).all()
            self._shapes[input] = min, max

    class ITimingCache(Strict):
        def serialize(self):
            return memoryview(b"timings")

    class IBuilderConfig(Strict):
        def __init__(self):
            self._profiles, self._flags = [], {BuilderFlag.TF32}

        def set_memory_pool_limit(self, pool, pool_size):
            assert pool is MemoryPoolType.WORKSPACE and pool_size >= 1 << 20

        def add_optimization_profile(self, profile):
            self._profiles.append(profile._shapes)
            return len(self._profiles) - 1

        def set_flag(self, flag):
            self._flags.add(flag)

        def clear_flag(self, flag):
            self._flags.remove(flag)

        if rtx:
            num_compute_capabilities = property(None, lambda self, count: setattr(self, "_target_count", count))

            def set_compute_capability(self, compute_capability, index):
                assert index < self._target_count
                return record_call(f"target {compute_capability.name}")

        else:

            def create_timing_cache(self, serialized_timing_cache):
                gpu.calls.append(f"timing cache of {len(serialized_timing_cache)} bytes")
                return ITimingCache()

            def set_timing_cache(self, cache, ignore_mismatch):
                return True

    class Builder(Strict):
        def __init__(self, logger):
            assert isinstance(logger, ILogger) and (rtx or gpu.contexts)
            if not record_call("Builder"):
                logger.log(ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
                raise TypeError("pybind11::init(): factory function returned nullptr")
            self._logger = logger

        def create_network(self, flags):
            assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
            return INetworkDefinition()

        def create_builder_config(self):
            return IBuilderConfig()

        def create_optimization_profile(self):
            return IOptimizationProfile()

        def build_serialized_network(self, network, config):
            assert config._flags == ({BuilderFlag.REQUIRE_USER_ALLOCATION} if rtx else set())
            if not record_call("build_serialized_network"):
                return self._logger.log(ILogger.Severity.ERROR, "no tactic was found")
            return memoryview("\t".join(map(json.dumps, config._profiles)).encode() + b"\n" + network._onnx)

    class Runtime(Strict):
        def __init__(self, logger):
            assert isinstance(logger, ILogger)

        def deserialize_cuda_engine(self, serialized_engine):
            assert gpu.contexts
            return ICudaEngine(serialized_engine) if record_call("deserialize_cuda_engine") else None

    class IRuntimeCache(Strict):
        _kernels = b""

        def serialize(self):
            return memoryview(self._kernels)

        def deserialize(self, blob):
            self._kernels = bytes(blob)
            return True

    class IRuntimeConfig(Strict):
        dynamic_shapes_kernel_specialization_strategy = property(
            None, lambda self, strategy: setattr(self, "_specialization", strategy)
        )

        def set_execution_context_allocation_strategy(self, strategy):
            self._allocation = strategy

        def create_runtime_cache(self):
            return IRuntimeCache()

        def set_runtime_cache(self, cache):
            self._cache = cache
            return True

    class ICudaEngine(Strict):
        device_memory_size_v2 = _SCRATCH

        def __init__(self, plan):
            header, _, model = plan.partition(b"\n")
            self._profiles = [json.loads(profile) for profile in header.split(b"\t") if profile]
            self._session = onnxruntime.InferenceSession(model)
            self._tensors = {x.name: x for x in (*self._session.get_inputs(), *self._session.get_outputs())}

        @property
        def num_io_tensors(self):
            return len(self._tensors)

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_dtype(self, name):
            return self._tensors[name].type

        if rtx:

            def create_runtime_config(self):
                return IRuntimeConfig()

            def create_execution_context(self, runtime_config):
                assert runtime_config._specialization is DynamicShapesKernelSpecializationStrategy.EAGER
                return self._create_context(runtime_config._allocation, runtime_config._cache)

        else:

            def create_execution_context(self, strategy):
                return self._create_context(strategy, None)

        def _create_context(self, strategy, cache):
            assert gpu.contexts and strategy is ExecutionContextAllocationStrategy.USER_MANAGED
            return IExecutionContext(self, cache) if record_call("create_execution_context") else None

    class IExecutionContext(Strict):
        def __init__(self, engine, cache):
            self._engine, self._cache, self._profile_index = engine, cache, 0
            self._shapes, self._addresses, self._has_run = {}, {}, False

        def set_optimization_profile_async(self, profile_index, stream_handle):
            assert not self._shapes and stream_handle in gpu.streams
            self._profile_index = profile_index
            return profile_index < len(self._engine._profiles)

        def set_device_memory(self, memory, size):
            assert size >= _SCRATCH
            self._scratch = memory

        def set_input_shape(self, name, shape):
            if self._engine._profiles:
                min_shape, max_shape = self._engine._profiles[self._profile_index][name]
            else:
                min_shape = max_shape = self._engine._tensors[name].shape
            self._shapes[name], self._has_run = tuple(shape), False
            is_within = np.less_equal(min_shape, shape).all() and np.less_equal(shape, max_shape).all()
            return record_call("set_input_shape") and is_within

        def get_tensor_shape(self, name):
            tensors = self._engine._tensors
            axes = {
                axis: size
                for input, shape in self._shapes.items()
                for axis, size in zip(tensors[input].shape, shape, strict=True)
            }
            declared = tuple(axes.get(size, size) for size in tensors[name].shape)
            if all(isinstance(size, int) for size in declared):
                return declared
            # TensorRT infers the shapes that a graph does not declare.
            zeros = {x: np.zeros(shape, nptype(tensors[x].type)) for x, shape in self._shapes.items()}
            return self._engine._session.run([name], zeros)[0].shape

        if rtx:

            def is_stream_capturable(self, stream):
                return record_call("is_stream_capturable")

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return record_call("set_tensor_address")

        def execute_async_v3(self, stream_handle):
            assert self._has_run or gpu.recording is None, "the first run after a change of shape was captured"
            if not record_call("execute_async_v3"):
                return False
            self._has_run, shapes = True, dict(self._shapes)

            if rtx and (kernel := repr(shapes).encode()) not in self._cache._kernels:
                gpu.calls.append("compile kernels")
                self._cache._kernels += kernel

            def view_tensor(name):
                dtype, shape = np.dtype(nptype(self._engine.get_tensor_dtype(name))), self.get_tensor_shape(name)
                return gpu.view(self._addresses[name], np.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)

            def work():
                assert shapes == self._shapes, "a graph was replayed after its context changed"
                gpu.view(self._scratch, _SCRATCH)
                session = self._engine._session
                for output, value in zip(
                    session.get_outputs(), session.run(None, {x: view_tensor(x) for x in shapes}), strict=True
                ):
                    view_tensor(output.name)[:] = value

            gpu.enqueue(stream_handle, work)
            return True

    def nptype(trt_type):
        return {"tensor(uint8)": np.uint8, "tensor(float)": np.float32}[trt_type]

    private = (
        "version",
        "gpu",
        "rtx",
        "record_call",
        "Strict",
        *(("ITimingCache",) if rtx else _RTX_ONLY),
    )
    names = {name: value for name, value in locals().items() if name not in (*private, "private")}
    module = ModuleType(VERSIONS[version])
    vars(module).update(
        names, __version__=version.removeprefix("rtx") + ".0", __spec__=ModuleSpec(module.__name__, None)
    )
    return module
