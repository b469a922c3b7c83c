"""The calls that a benchmark times for one open model."""

import itertools
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from inpaintrt import samples
from inpaintrt.arrays import Array
from inpaintrt.artifacts.metadata import InputShape
from inpaintrt.backends.cuda.bindings import CudaBindingsDevice
from inpaintrt.backends.device_array import DeviceArray
from inpaintrt.bench.job import DEFAULT_SIZE, BenchmarkJob, Size, format_size
from inpaintrt.errors import BackendUnavailableError, InputError
from inpaintrt.inpainter import Inpainter
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.complete import Reference

log = logging.getLogger("inpaintrt")


class Workload(NamedTuple):
    scope: str
    size: Size
    batch: int
    texture: bool | None  # None for a network alone
    call: Callable[[], object]  # returns when the work is complete


def iterate_workloads(inpaint: Inpainter, job: BenchmarkJob) -> Generator[Workload, None, None]:
    """Yield the workloads of `job` that the model can run. Each is valid until the next one is requested.

    Raises:
        InputError: The model is a frame graph for another size or `texture`, or a file of `job` is unusable.
    """
    info, is_face = inpaint.model.main.info, inpaint.task == "face"
    reference = inpaint.encode_reference(read_rgb(job.reference or samples.FACE_REFERENCE)) if is_face else None
    crop_sizes, frame_sizes = job.crop_sizes or (() if job.frame_sizes else (DEFAULT_SIZE,)), job.frame_sizes
    textures = job.textures[:1] if is_face else job.textures  # the face network has no texture step
    if info.frame_size:
        path, has_texture = inpaint.model.name, info.has_detail
        if frame_sizes and info.frame_size not in frame_sizes:
            raise InputError(f"{path} is a frame graph for {format_size(info.frame_size)} px, not for this `frame`")
        if has_texture and True not in textures:
            raise InputError(f"{path} is a frame graph with texture: export it with --no-texture")
        crop_sizes, frame_sizes, textures = (), (info.frame_size,), (has_texture,)

    yield from _iterate_graph_workloads(inpaint, job, crop_sizes, reference)
    for size in dict.fromkeys((*crop_sizes, *frame_sizes)):
        image, mask = job.load_inputs(size, inpaint.task)
        mask = info.get_fixed_mask() if info.fixed_mask and not job.mask else mask
        for batch, texture in itertools.product(job.batch_sizes, textures):
            call = partial(inpaint, image, mask, reference, hole="white" if job.mask else None, texture=texture)
            yield Workload("call", size, batch, texture, partial(_repeat_call, call, batch))
    if frame_sizes and not is_face and _runs_on_device(inpaint):
        try:
            yield from _iterate_device_workloads(inpaint, job, frame_sizes, textures)
        except BackendUnavailableError as error:  # the torch backend runs without cuda-bindings
            log.warning("no device rows: %s", error)


def _iterate_graph_workloads(
    inpaint: Inpainter, job: BenchmarkJob, sizes: tuple[Size, ...], reference: Reference | None
) -> Iterator[Workload]:
    session = inpaint.model.main
    texture = session.info.has_detail if session.info.frame_size else None
    if session.info.fixed_size:
        sizes = ((session.min_shape.width, session.min_shape.height),)
    # A network's time does not depend on the pixels, and its fixed size need not have the mask's aspect ratio.
    source = job if session.info.frame_size else BenchmarkJob()
    for (width, height), batch in itertools.product(sizes, job.batch_sizes):
        if not session.accepts_shape(shape := InputShape(batch, height, width)):
            log.warning("no graph row for %s: the graph takes %s to %s", shape, session.min_shape, session.max_shape)
            continue
        image, mask = source.load_inputs((width, height), inpaint.task)
        sample = {"image": image[None], "mask": mask[None, ..., None]}
        sample |= reference.inputs | {"landmarks": reference.inputs["reference_landmarks"]} if reference else {}
        inputs = {name: array.repeat(batch, 0) for name, array in sample.items()}
        yield Workload("graph", (width, height), batch, texture, partial(session, **inputs))


def _runs_on_device(inpaint: Inpainter) -> bool:
    try:
        inpaint.model.main.check_runs_on_device()
    except InputError:
        return False
    return True


def _iterate_device_workloads(
    inpaint: Inpainter, job: BenchmarkJob, sizes: tuple[Size, ...], textures: tuple[bool, ...]
) -> Iterator[Workload]:
    with closing(CudaBindingsDevice()) as device, device.activate(), ExitStack() as resources:

        def upload_array(array: Array) -> DeviceArray:
            address, pinned = device.allocate(array.nbytes, resources), device.allocate_pinned(array.nbytes, resources)
            pinned[:] = array.ravel()
            device.upload(address, pinned)
            device.synchronize()
            return DeviceArray(address, array.shape, array.dtype, device.stream, resources)

        def fill_synchronized(image: DeviceArray, mask: DeviceArray, texture: bool) -> DeviceArray:
            result = inpaint(image, None if inpaint.model.main.info.fixed_mask else mask, texture=texture)
            device.synchronize()
            return result

        for size in sizes:
            image, mask = map(upload_array, job.load_inputs(size))
            for batch, texture in itertools.product(job.batch_sizes, textures):
                call = partial(fill_synchronized, image, mask, texture)
                yield Workload("device", size, batch, texture, partial(_repeat_call, call, batch))


def _repeat_call(call: Callable[[], object], count: int) -> None:
    for _ in range(count):
        call()
