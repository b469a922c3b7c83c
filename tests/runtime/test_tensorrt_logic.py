"""The TensorRT backend against doubles. tests/export/test_gpu.py runs it on a device."""

import functools
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from inpaintrt import BackendUnavailableError, DamagedArtifactError, Inpainter, InputError, samples
from inpaintrt.artifacts.metadata import InputShape, read_info
from inpaintrt.backends.cuda.device import CudaError
from inpaintrt.backends.registry import open_model, open_session
from inpaintrt.backends.session import MAX_CACHED_SHAPES
from inpaintrt.backends.tensorrt.profiles import make_profiles
from inpaintrt.io.decode import read_rgb
from tests.helpers import (
    assert_cli_error,
    assert_cli_success,
    assert_filled,
    compute_psnr,
    make_box_mask,
    read_shipped_graph,
)
from tests.runtime.fake_tensorrt import VERSIONS, list_public_names, make_fake_tensorrt
from tests.runtime.graphs import make_crop_graph, make_frame_graph, make_stage_graph

# TensorRT has these and TensorRT-RTX, which times no kernels, need not.
TIMING_CACHE_NAMES = re.compile(r"ITimingCache|IBuilderConfig\.(create|set)_timing_cache")
STAGE_AXES = {"N": 1, "H": 4, "W": 6, "K": 2}


@pytest.fixture
def crop_graph(tmp_path):
    (tmp_path / "crop.onnx").write_bytes(make_crop_graph())
    return tmp_path / "crop.onnx"


def make_inputs(shape, seed=0):
    rng = np.random.default_rng(seed)
    return {"image": rng.integers(0, 256, (*shape, 3), np.uint8), "mask": rng.integers(0, 2, (*shape, 1), np.uint8)}


def assert_correct_output(session, inputs):
    assert np.array_equal(session(**inputs)["output"], np.abs(inputs["image"].astype(int) - inputs["mask"]))


@pytest.mark.parametrize("version", VERSIONS)
def test_the_double_has_the_names_and_parameters_of_the_installed_tensorrt_rtx(version):
    import tensorrt_rtx

    double = make_fake_tensorrt(version, None)
    names = [name for name in list_public_names(double) if not TIMING_CACHE_NAMES.match(name)]
    assert "IExecutionContext.execute_async_v3" in names
    for name in names:
        real, fake = (functools.reduce(getattr, name.split("."), module) for module in (tensorrt_rtx, double))
        if inspect.isfunction(fake) and "." in name:
            assert all(f"{parameter}: " in real.__doc__ for parameter in inspect.signature(fake).parameters), name


@pytest.mark.parametrize(
    ("version", "memory"), [*((version, "cuda-bindings") for version in VERSIONS), ("10.3", "pycuda")]
)
def test_results_follow_their_inputs_through_capture_and_replay(install_fake_gpu, crop_graph, version, memory):
    gpu = install_fake_gpu(version)
    with closing(open_session(crop_graph, "auto", memory)) as session:
        assert list(map(str, session.preferred_shapes)) == ["16x64x64", "1x256x256", "1x512x512"]
        for shape in session.preferred_shapes:
            assert_correct_output(session, make_inputs(shape))
        allocated = set(gpu.memory)
        for seed, shape in enumerate(2 * session.preferred_shapes, 1):
            assert_correct_output(session, make_inputs(shape, seed))
        assert set(gpu.memory) == allocated and len(gpu.streams) == 1
        with pytest.raises(InputError, match=r"16x256x256, .* 1x32x32 to 1x512x512 or 1x32x32 to 16x64x64"):
            session(**make_inputs((16, 256, 256)))
    assert gpu.calls.count("cuGraphLaunch") == (6 if memory == "cuda-bindings" else 0)


def test_the_shipped_graph_gives_what_it_gives_on_the_cpu(install_fake_gpu, photo):
    install_fake_gpu()
    inputs = {"image": photo[None], "mask": make_box_mask(photo)[None, ..., None]}
    with closing(open_model("scene")) as model:
        assert (model.backend, model.main.info.precision) == ("tensorrt", "fp16")
        expected = open_session(read_shipped_graph("scene", "fp16"), "cpu")(**inputs)
        assert np.array_equal(model.main(**inputs)["output"], expected["output"])


def test_photos_of_any_size_from_any_thread_use_only_the_preferred_shapes(install_fake_gpu, photo):
    gpu = install_fake_gpu("rtx1.7")
    images = [photo[:9, :7], np.tile(photo, (2, 9, 1)), *(photo[: 33 + 9 * index, :40] for index in range(4))]
    with Inpainter("scene") as inpaint, ThreadPoolExecutor(4) as pool:
        serial = [inpaint(image, make_box_mask(image), texture=False) for image in images]
        threaded = pool.map(lambda image: inpaint(image, make_box_mask(image), texture=False), images)
        for image, expected, result in zip(images, serial, threaded, strict=True):
            assert_filled(result, image, make_box_mask(image))
            assert np.array_equal(result, expected)
    assert gpu.calls.count("create_execution_context") <= 3 * gpu.calls.count("deserialize_cuda_engine")


def test_the_least_recently_used_shape_is_evicted(install_fake_gpu, crop_graph):
    gpu = install_fake_gpu()
    with closing(open_session(crop_graph, "tensorrt")) as session:
        for index in (*range(MAX_CACHED_SHAPES + 2), 0):
            for seed in range(2):
                assert_correct_output(session, make_inputs((1, 33 + index, 40), seed))
        assert len(gpu.graphs) == MAX_CACHED_SHAPES


def test_face_engines_give_the_cpus_picture_without_compiling(install_fake_gpu, tmp_path):
    gpu = install_fake_gpu()
    assert_cli_success("build", "face-edge", "-o", tmp_path / "engines")
    inputs = [read_rgb(path) for path in (*samples.FACE, samples.FACE_REFERENCE)]
    with Inpainter(tmp_path / "engines") as inpaint:
        for session in inpaint.model.graphs.values():
            session.warm_up()
        gpu.calls.clear()
        assert compute_psnr(inpaint(*inputs), Inpainter("face-edge", "cpu")(*inputs)) > 55
    assert "create_execution_context" not in gpu.calls


def test_pinned_axes_get_a_static_engine_each(install_fake_gpu):
    gpu = install_fake_gpu()
    for axes in (STAGE_AXES, STAGE_AXES | {"K": 3}, STAGE_AXES):
        with closing(open_session(make_stage_graph(), "tensorrt", axes=axes)) as session:
            assert session.preferred_shapes == (session.min_shape,) == (session.max_shape,) == ((1, 4, 6),)
            outputs = session(**{name: zeros + 2 for name, zeros in session.make_zero_inputs().items()})
            assert outputs["total"].shape == tuple(axes.values()) and (outputs["doubled"] == 4).all()
    assert gpu.calls.count("build_serialized_network") == 2
    with pytest.raises(InputError, match="axes must give a size for K"):
        open_session(make_stage_graph(), "tensorrt")


def test_a_fixed_non_square_graph_builds_and_runs(install_fake_gpu, tmp_path):
    install_fake_gpu()
    (tmp_path / "frame.onnx").write_bytes(make_frame_graph(640, 360))
    assert "1x360x640" in assert_cli_success("build", tmp_path / "frame.onnx", "-o", tmp_path / "frame.engine").out
    with closing(open_model(tmp_path / "frame.engine")) as model:
        assert model.main.info.frame_size == (640, 360)
        assert_correct_output(model.main, make_inputs((1, 360, 640)))


def test_an_explicit_shape_selects_one_profile(crop_graph):
    info = read_info(crop_graph)
    assert make_profiles(info, max_shape=InputShape(4, 128, 384)) == (((1, 32, 32), (1, 128, 256), (4, 128, 384)),)
    assert make_profiles(info, opt_shape=InputShape(2, 512, 512))[0].max_shape == (2, 512, 512)
    arguments = "build", crop_graph, "-o", crop_graph.with_suffix(".engine")
    assert_cli_error("--min 1x64x64 <= --opt 1x32x32 <= --max", *arguments, "--min", "1x64x64", "--opt", "1x32x32")


def test_engines_are_cached_by_gpu_and_version_and_builds_are_announced(install_fake_gpu, crop_graph, logged_warnings):
    gpu = install_fake_gpu("10.3")
    for change in ("", "", "gpu", "version"):
        gpu.name = "Another GPU" if change == "gpu" else gpu.name
        install_fake_gpu("11.4" if change == "version" else "10.3")
        open_model(crop_graph).close()
    assert gpu.calls.count("build_serialized_network") == str(logged_warnings).count("building a TensorRT engine") == 3
    open_session(make_frame_graph(8, 8), "tensorrt").close()
    assert "timing cache of 7 bytes" in gpu.calls


def test_rtx_kernels_are_compiled_once_across_sessions(install_fake_gpu, crop_graph):
    gpu = install_fake_gpu("rtx1.7")
    for _ in range(2):
        with closing(open_session(crop_graph, "tensorrt")) as session:
            session.warm_up()
            assert gpu.calls.count("compile kernels") == len(gpu.graphs) == 3


def test_an_unwritable_cache_is_only_a_warning(install_fake_gpu, crop_graph, monkeypatch, logged_warnings):
    install_fake_gpu("rtx1.7")
    monkeypatch.setenv("INPAINTRT_CACHE", str(crop_graph / "cache"))
    with closing(open_session(crop_graph, "tensorrt")) as session:
        assert_correct_output(session, make_inputs((1, 32, 32)))
    assert "set INPAINTRT_CACHE" in str(logged_warnings)


@pytest.mark.parametrize(("capability", "target"), [((7, 5), "SM75"), ((8, 6), "SM86")])
def test_rtx_builds_for_the_gpu_that_it_runs_on(install_fake_gpu, crop_graph, capability, target):
    gpu = install_fake_gpu("rtx1.7")
    gpu.capability = capability
    open_session(crop_graph, "tensorrt").close()
    assert f"target {target}" in gpu.calls


def test_a_gpu_that_rtx_does_not_support_is_refused_before_any_build(install_fake_gpu, crop_graph, logged_warnings):
    install_fake_gpu("rtx1.7").capability = 9, 0
    with pytest.raises(BackendUnavailableError, match=r"runs on sm75, sm86, and .* is sm90"):
        open_session(crop_graph, "tensorrt")
    assert not logged_warnings  # a build announces itself


def test_an_rtx_plan_without_a_target_tells_a_turing_gpu_how_to_rebuild(install_fake_gpu, crop_graph):
    gpu, engine = install_fake_gpu("rtx1.7"), crop_graph.with_suffix(".engine")
    assert "--target sm75" in assert_cli_success("build", crop_graph, "-o", engine).err
    open_model(engine).close()
    gpu.capability = 7, 5
    with pytest.raises(InputError, match=r"sm80 and later.*inpaintrt build .* --target sm75"):
        open_model(engine)


def test_a_mismatched_engine_says_what_differs(install_fake_gpu, tmp_path):
    gpu, engine = install_fake_gpu("10.3"), tmp_path / "scene.engine"
    assert_cli_success("build", "scene", "-o", engine)
    fill = ("fill", *samples.SCENES["rocket"], "-o", tmp_path / "out.png", "--model", engine)
    assert_cli_success(*fill)
    assert_cli_error("is a TensorRT engine.*--backend tensorrt", *fill, "--backend", "cpu")
    gpu.name = "Another GPU"
    assert_cli_error("built for Fake GPU.*Another GPU.*inpaintrt build", *fill)
    install_fake_gpu("11.4")
    assert_cli_error("TensorRT 10.3.0.*TensorRT 11.4.0", *fill)
    engine.write_bytes(engine.read_bytes() + b"\0")
    with pytest.raises(DamagedArtifactError, match="is not the engine"):
        open_model(engine)


@pytest.mark.parametrize(
    "call",
    [
        "Builder", "build_serialized_network", "deserialize_cuda_engine", "create_execution_context", "set_input_shape",
        "set_tensor_address", "execute_async_v3", "cuMemAlloc", "cuMemAllocHost", "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync", "cuGraphLaunch",
    ],
)  # fmt: skip
def test_every_failure_is_raised_and_frees_the_device(install_fake_gpu, crop_graph, call):
    gpu = install_fake_gpu()
    gpu.failing.add(call)
    with (
        pytest.raises((CudaError, BackendUnavailableError), match=f"{call}|no tactic|cannot load|NVIDIA driver"),
        closing(open_session(crop_graph, "tensorrt")) as session,
    ):
        session.warm_up()
    assert not gpu.has_live_resources


@pytest.mark.parametrize(
    ("call", "reason"),
    [("Builder", "update the NVIDIA driver"), ("build_serialized_network", "no tactic"), ("cuMemAlloc", "cuMemAlloc")],
)
def test_auto_says_why_it_skips_a_backend(install_fake_gpu, crop_graph, logged_warnings, monkeypatch, call, reason):
    install_fake_gpu().failing.add(call)
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    assert open_model(crop_graph).backend == "cpu"
    assert re.match(f"auto skips the tensorrt backend: .*{reason}", logged_warnings[-2])
    assert re.match("auto skips the cuda backend: .*no CUDA provider", logged_warnings[-1])


@pytest.mark.parametrize(("version", "call"), [("10.3", "cuGraphInstantiate"), ("rtx1.7", "is_stream_capturable")])
def test_it_runs_without_a_cuda_graph_when_capture_is_impossible(install_fake_gpu, crop_graph, version, call):
    gpu = install_fake_gpu(version)
    gpu.failing.add(call)
    with closing(open_session(crop_graph, "tensorrt")) as session:
        for seed in range(3):
            assert_correct_output(session, make_inputs((1, 32, 32), seed))
    assert call in gpu.calls and "cuGraphLaunch" not in gpu.calls


def test_a_worker_thread_opens_a_session_on_the_pycuda_context_in_use(install_fake_gpu, crop_graph):
    install_fake_gpu()
    with ThreadPoolExecutor(1) as pool:
        with (
            closing(open_session(crop_graph, "tensorrt", "pycuda")),
            closing(pool.submit(open_session, crop_graph, "tensorrt", "pycuda").result()) as session,
        ):
            assert_correct_output(session, make_inputs((1, 32, 32)))
        with pytest.raises(BackendUnavailableError, match="no pycuda context is current"):
            pool.submit(open_session, crop_graph, "tensorrt", "pycuda").result()
            pool.submit(open_session, crop_graph, "tensorrt", "pycuda").result()


def test_a_missing_engine_of_a_fill_is_named(install_fake_gpu, crop_graph, tmp_path):
    install_fake_gpu()
    assert "upscale: fp32 engine" in assert_cli_success("build", crop_graph, "-o", tmp_path / "a.engine").out
    (tmp_path / "a.upscale.engine").unlink()
    with pytest.raises(DamagedArtifactError, match=r"a\.upscale\.engine is missing"):
        Inpainter(tmp_path / "a.engine")
