"""Real engines and GPU backends. Each test skips, with the reason, where its backend cannot run."""

import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from inpaintrt import BackendUnavailableError, Inpainter, InputError, VideoInpainter
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.cuda.adapters import open_device
from inpaintrt.backends.device_array import as_device_array, get_caller_stream
from inpaintrt.backends.onnxruntime_cuda import load_cuda_provider
from inpaintrt.backends.registry import open_model, open_session
from inpaintrt.backends.tensorrt.library import check_gpu_supported
from inpaintrt.packaging.nv12 import encode_nv12
from inpaintrt_export.exporter import FrameOptions, compile_frame_graph
from inpaintrt_export.graphs.composed import compose_model
from inpaintrt_export.graphs.networks import load_exportables
from inpaintrt_export.torch_backend import TorchSession
from tests.helpers import (
    assert_cli_success,
    assert_filled,
    compute_psnr,
    make_box_mask,
    read_shipped_graph,
    write_shipped_graph,
)
from tests.runtime.graphs import make_frame_graph, make_stage_graph
from tests.video import make_logo_mask, render_sample_clip

ONNX_BACKENDS = ("tensorrt", "cuda")
BACKENDS = (*ONNX_BACKENDS, "torch")
DELAY_CYCLES = 200_000_000  # about 0.1 s of GPU time, far longer than the host needs to enqueue a call
FRAME_SHAPE = InputShape(1, 360, 640)


@pytest.fixture(autouse=True)
def share_engine_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("INPAINTRT_CACHE", str(tmp_path_factory.getbasetemp() / "engines"))


def require_backend(backend, memory="cuda-bindings"):
    """Skip only for missing hardware or packages: a backend that is installed and fails is a failure."""
    if memory == "pycuda":
        pytest.importorskip("pycuda.autoprimaryctx", exc_type=ImportError)
    try:
        (device := open_device(memory)).close()
        if backend == "tensorrt":
            check_gpu_supported(device.name, device.capability)
        elif backend == "cuda":
            load_cuda_provider()
    except BackendUnavailableError as error:
        pytest.skip(str(error))
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")


def run_on_device(session, **arrays):
    stream = get_caller_stream(next(iter(arrays.values())))
    return session.run_on_device({name: as_device_array(x, stream) for name, x in arrays.items()}, stream)


def compile_scene_graph(shape=FRAME_SHAPE, **options):
    return compile_frame_graph(read_shipped_graph("scene", "fp16"), FrameOptions(shape, **options))


def make_scene_inputs(photo, count):
    images = [np.roll(np.tile(photo, (3, 2, 1))[:256, :256], 9 * index, 1) for index in range(count)]
    return [{"image": image[None], "mask": make_box_mask(image)[None, ..., None]} for image in images]


@pytest.mark.parametrize("memory", ["cuda-bindings", "pycuda"])
def test_memory_round_trip(memory):
    require_backend(None, memory)
    with closing(open_device(memory)) as device, device.activate(), ExitStack() as resources:
        source, target = (device.allocate_pinned(999, resources) for _ in range(2))
        address = device.allocate(999, resources)

        def copy():
            device.upload(address, source)
            device.download(target, address)

        launch = copy if memory == "pycuda" else device.capture_graph(copy, resources)
        for value in (1, 2):
            source[:] = value
            launch()
            device.synchronize()
            assert (target == value).all()


@pytest.mark.parametrize("backend", ONNX_BACKENDS)
def test_stage_graph_with_pinned_axes(backend):
    require_backend(backend)
    rng = np.random.default_rng(0)
    with closing(open_session(make_stage_graph(), backend, axes={"N": 2, "H": 5, "W": 7, "K": 3})) as session:
        for _ in range(4):
            levels, offsets = rng.integers(0, 256, (2, 5, 7, 3), np.uint8), rng.random((2, 5, 7, 3), np.float32)
            outputs = session(levels=levels, offsets=offsets)
            assert np.array_equal(outputs["total"], levels + offsets)
            assert np.array_equal(outputs["doubled"], 2 * offsets)


@pytest.mark.parametrize("backend", ONNX_BACKENDS)
@pytest.mark.parametrize("protocol", ["dlpack", "array interface"])
def test_cupy_arrays_round_trip(backend, protocol):
    require_backend(backend)
    cupy = pytest.importorskip("cupy")

    class InterfaceOnly:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    wrap, unwrap = (cupy.asarray, cupy.from_dlpack) if protocol == "dlpack" else (InterfaceOnly, cupy.asarray)
    with closing(open_session(make_frame_graph(96, 54), backend)) as session, cupy.cuda.Stream(non_blocking=True):
        for value in range(10, 14):
            image, mask = cupy.full((1, 54, 96, 3), value, "uint8"), cupy.ones((1, 54, 96, 1), "uint8")
            output = unwrap(run_on_device(session, image=wrap(image), mask=wrap(mask))["output"])
            assert (output.get() == value - 1).all()
        with pytest.raises(InputError, match="C-contiguous"):
            as_device_array(wrap(image[:, :, ::2]), 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_device_calls_are_asynchronous_ordered_and_keep_their_results(photo, backend):
    require_backend(backend)
    cases, caller, consumer = make_scene_inputs(photo, 4), torch.cuda.Stream(), torch.cuda.Stream()
    with closing(open_model("scene", backend)) as model, torch.cuda.stream(caller):
        expected = [model.main(**inputs)["output"] for inputs in cases]
        images = [torch.tensor(inputs["image"], device="cuda") for inputs in cases]
        frame, mask = torch.zeros_like(images[0]), torch.tensor(cases[0]["mask"], device="cuda")
        results = [run_on_device(model.main, image=frame, mask=mask) for _ in cases]  # allocates the result memory
        results.clear()
        caller.synchronize()

        torch.cuda._sleep(DELAY_CYCLES)
        delay_finished = caller.record_event()
        for image in images:
            frame.copy_(image)
            results.append(run_on_device(model.main, image=frame, mask=mask)["output"])
        assert not delay_finished.query(), "a call waited for the GPU"
        with torch.cuda.stream(consumer):
            assert np.array_equal(torch.from_dlpack(results[-1]).cpu().numpy(), expected[-1])
    gc.collect()
    for result, output in zip(results, expected, strict=True):
        assert np.array_equal(torch.from_dlpack(result).cpu().numpy(), output)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_preferred_shape_matches_the_cpu(photo, backend):
    require_backend(backend)
    model, reference = (open_model("scene", name) for name in (backend, "cpu"))
    with closing(model), closing(reference):
        assert len(model.main.preferred_shapes) == 3
        for batch, height, width in 3 * model.main.preferred_shapes:
            image = np.tile(photo, (5, 4, 1))[:height, :width]
            inputs = {"image": image, "mask": make_box_mask(image)[..., None]}
            inputs = {name: array[None].repeat(batch, 0) for name, array in inputs.items()}
            assert compute_psnr(model.main(**inputs)["output"], reference.main(**inputs)["output"]) > 45


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("model", ["scene", "face"])
def test_parity(backend, model):
    require_backend(backend)
    checks = json.loads(assert_cli_success("verify", model, model, "--backend", backend, "--json").out)["checks"]
    networks = [check for check in checks if not check["graph"].endswith(" stage") and check["runner"] != "true fp16"]
    assert {(check["runner"], check["precision"]) for check in networks} == {(backend, "fp16")}


@pytest.mark.parametrize("backend", BACKENDS)
def test_frames_on_the_device_match_the_frame_graph_on_the_cpu(photo, backend):
    require_backend(backend)
    images = np.stack([cv2.resize(x, (640, 360)) for x in (photo, photo[::-1])])
    masks = np.stack([make_box_mask(images[0]), make_box_mask(images[0], 0.1, 0.1, 0.2, 0.2)])
    network = load_exportables("scene")["scene"]
    reference = TorchSession(
        compose_model(network, network.info.with_frame_shape(InputShape(2, 360, 640), None, False))
    )
    expected = reference(image=images, mask=masks[..., None])["output"]
    with Inpainter("scene", backend) as inpaint, torch.cuda.stream(torch.cuda.Stream()):
        frames, holes = torch.tensor(images, device="cuda"), torch.tensor(masks, device="cuda") > 0
        smooth, textured = inpaint(frames, holes, texture=False), inpaint(frames[0], holes[0])
        assert smooth.is_cuda and compute_psnr(smooth.cpu().numpy(), expected) > 50
        assert_filled(textured.cpu().numpy(), images[0], masks[0])
        assert 35 < compute_psnr(textured.cpu().numpy(), expected[0]) < 70


@pytest.mark.parametrize("backend", ONNX_BACKENDS)
def test_a_fixed_mask_graph_on_the_device_matches_the_cpu(photo, backend, tmp_path):
    require_backend(backend)
    image = cv2.resize(photo, (640, 360))
    mask = make_box_mask(image) | make_box_mask(image, 0.1, 0.1, 0.12, 0.3)  # a downscaled tile and a full-size one
    (path := tmp_path / "fixed.onnx").write_bytes(compile_scene_graph(mask=mask))
    with Inpainter(path, backend) as inpaint, Inpainter(path, "cpu") as reference:
        for frame in 2 * (image, image[::-1].copy()):
            result = inpaint(torch.tensor(frame, device="cuda"), None).cpu().numpy()
            assert_filled(result, frame, mask)
            assert compute_psnr(result[mask > 0], reference(frame, None)[mask > 0]) > 35


@pytest.mark.parametrize("backend", ONNX_BACKENDS)
def test_video_on_the_device_restores_a_pan(backend):
    require_backend(backend)
    frames, mask = render_sample_clip([(5.3 * index, 0.7 * index) for index in range(9)]), make_logo_mask()
    with Inpainter("scene", backend) as inpaint:
        video, hole_mask = VideoInpainter(inpaint), torch.tensor(mask, device="cuda")
        results = [video(torch.tensor(frame | mask[..., None], device="cuda"), hole_mask) for frame in frames]
    assert_filled(result := results[-1].cpu().numpy(), frames[-1], mask)
    assert compute_psnr(result[mask > 0], frames[-1][mask > 0]) > 35


@pytest.mark.parametrize("backend", ONNX_BACKENDS)
@pytest.mark.parametrize("is_mask_fixed", [False, True])
def test_an_nv12_stream_on_the_device_matches_the_cpu(backend, is_mask_fixed):
    require_backend(backend)
    frames = render_sample_clip([(8 * index, 0) for index in range(6)], size=(384, 128))
    mask = make_logo_mask(301, 51, 31, 21, (384, 128))
    options = {"mask": mask if is_mask_fixed else None, "video": True, "pixel_format": "nv12"}
    graph = compile_scene_graph(InputShape(1, *mask.shape), **options)
    with closing(open_session(graph, backend)) as session, closing(open_session(graph, "cpu")) as reference:
        expected = {"next_state": session.make_zero_inputs()["state"]}
        outputs = {"next_state": torch.tensor(expected["next_state"], device="cuda")}
        for frame in frames:
            inputs = {"image": encode_nv12(frame | mask[..., None])[None], "mask": mask[None, ..., None]}
            expected = reference(**inputs, state=expected["next_state"])
            tensors = {name: torch.tensor(array, device="cuda") for name, array in inputs.items()}
            outputs = run_on_device(session, **tensors, state=outputs["next_state"])
            result, is_changed = (
                torch.from_dlpack(outputs["output"]).cpu().numpy(),
                expected["output"] != inputs["image"],
            )
            assert compute_psnr(result[is_changed], expected["output"][is_changed]) > 35


def test_the_cuda_backend_captures_every_graph(photo):
    require_backend("cuda")
    image = cv2.resize(photo, (640, 360))
    mask = make_box_mask(image)
    with mock.patch("inpaintrt.backends.onnxruntime_cuda.log") as log:
        for options in ({}, {"mask": mask}, {"video": True, "pixel_format": "nv12"}):
            open_session(compile_scene_graph(**options), "cuda").close()
        with Inpainter("face", "cuda") as inpaint:
            inpaint.warm_up()
        with Inpainter("scene", "cuda") as inpaint:
            inpaint(torch.tensor(image, device="cuda"), torch.tensor(mask, device="cuda"))
            VideoInpainter(inpaint)(image, mask)
    assert log.debug.call_args_list == []


@pytest.mark.parametrize(
    ("backend", "model"), [*((x, "face") for x in BACKENDS), *((x, "fp32") for x in ONNX_BACKENDS)]
)
def test_a_backend_opens_and_compiles_without_printing(backend, model, tmp_path):
    require_backend(backend)
    model = write_shipped_graph(tmp_path / "scene.onnx", "scene") if model == "fp32" else model  # face opens scene too
    program = f"from inpaintrt import Inpainter; Inpainter({str(model)!r}, {backend!r}).warm_up()"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "", "")


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_fill_downscaled_holes_as_one_thread_does(photo, backend):
    require_backend(backend)
    images = [cv2.resize(np.roll(photo, 13 * index, 1), (960, 540)) for index in range(12)]
    mask = make_box_mask(images[0])
    with Inpainter("scene", backend) as inpaint, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: inpaint(image, mask), images))  # the threads also open the stages
        for result, image in zip(results, images, strict=True):
            assert np.array_equal(result, inpaint(image, mask))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [(160, 120), (1500, 1000), (4000, 3000)])
def test_host_photos_of_any_size_are_filled(scene, photo, backend, size):
    require_backend(backend)
    image = cv2.resize(photo, size)
    with Inpainter("scene", backend) as inpaint:
        assert_filled(result := inpaint(image, mask := make_box_mask(image)), image, mask)
    assert compute_psnr(result, scene(image, mask)) > 30


@pytest.mark.parametrize(("backend", "memory"), [*((x, "cuda-bindings") for x in BACKENDS), ("tensorrt", "pycuda")])
def test_replay_across_shapes_and_threads(scene, photo, backend, memory):
    require_backend(backend, memory)
    cases = make_scene_inputs(photo, 12)
    cases[::2] = [{name: array[:, 64:128, 64:128].repeat(16, 0) for name, array in x.items()} for x in cases[::2]]
    with Inpainter("scene", backend, memory=memory) as inpaint, ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: inpaint.model.main(**inputs)["output"], cases))
    for result, inputs in zip(results, cases, strict=True):
        assert compute_psnr(result, scene.model.main(**inputs)["output"]) > 45
