"""Verifying a crop or frame graph: each step on the inputs that the file gave it, and then the finished image."""

from collections.abc import Hashable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from inpaintrt.arrays import Array, Tensors
from inpaintrt.artifacts.metadata import GraphInfo, GraphSource
from inpaintrt.artifacts.stages import Step
from inpaintrt.backends.registry import Model
from inpaintrt.checks import NON_FINITE, Check, Comparison
from inpaintrt.pipelines.canvas import Canvas
from inpaintrt.pipelines.scene.tiles import ScenePipeline
from inpaintrt_export.graphs.composed import TensorTable, compose_model, run_step
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.torch_backend import TorchSession
from inpaintrt_export.verification.cases import generate_cases
from inpaintrt_export.verification.runner import GraphRunner, parse_model

# A check and, if it is the network's, the inputs of the graph and of the network.
Result = tuple[Check, tuple[Tensors, Tensors] | None]


def _to_arrays(tensors: TensorTable) -> Tensors:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _to_images(tensors: Tensors) -> Tensors:
    """NV12 frames become gray images of their samples, so that the bounds for pixels apply."""
    return {x: np.stack([y] * 3, 3) if y.dtype == np.uint8 and y.ndim == 3 else y for x, y in tensors.items()}


def _mark_nv12_samples(mask: Array) -> Array:
    """The samples that a graph may change: the hole's luma, and the chroma that it shares with no known pixel."""
    chroma = mask.reshape(len(mask), mask.shape[1] // 2, 2, -1, 2, 1).min((2, 4))
    return np.concatenate([mask, chroma.repeat(2, 2)], 1)


class _CaseChecker:
    """Runs the modules of the graph `info` on one case. Each step runs once for the same inputs."""

    def __init__(self, info: GraphInfo, case: str, inputs: Tensors) -> None:
        self._info, self._case, self._inputs = info, case, inputs
        self._outputs: dict[Hashable, TensorTable] = {}
        self.results: list[Result] = []

    def run_reference(self, step: Step, module: Any, inputs: TensorTable, prefix: str) -> TensorTable:
        key = prefix, *(tensor.numpy().tobytes() for tensor in inputs.values())
        if key not in self._outputs:
            self._outputs[key] = run_step(step, module, inputs, prefix)
        return self._outputs[key]

    def check_step(self, recorded: Tensors, step: Step, module: Any, inputs: TensorTable, prefix: str) -> TensorTable:
        """Compare the step's tensors among `recorded` with the module's, and return them in place of those."""
        expected = _to_arrays(self.run_reference(step, module, inputs, prefix))
        actual = {x: recorded[prefix + x].astype(y.dtype) for x, y in expected.items() if prefix + x in recorded}
        arrays, compared = _to_arrays(inputs), {name: expected[name] for name in actual}
        if actual and step.stage == "network":
            runner, counted = (
                "true fp16" if self._info.precision == "fp16" else "onnx",
                {NON_FINITE: recorded[NON_FINITE]},
            )
            check = Comparison(self._info, runner, self._case, arrays, actual | counted, compared).check_network()
            self.results.append((check, (self._inputs, arrays)))
        elif actual:
            info = replace(self._info, task=step.stage, precision="fp32")
            comparison = Comparison(info, "onnx", self._case, arrays, _to_images(actual), _to_images(compared))
            self.results.append((comparison.check_stage(), None))
        return {name: torch.from_numpy(array) for name, array in (expected | actual).items()}


def _check_upscaled_hole(pipeline: ScenePipeline, reference: ExportableModel, photo: Array) -> Check:
    """Fill a hole that the planner downscales, so that every graph of a fill runs."""
    model, hole_mask, outputs = pipeline.model, np.zeros(photo.shape[:2], np.uint8), []
    hole_mask[150:-150, 150:-150] = 255
    with closing(ScenePipeline(Model({"scene": TorchSession(reference)}, "torch", "", {"scene": b""}))) as modules:
        for runner in (pipeline, modules):
            runner.fill(canvas := Canvas(photo, hole_mask), True)
            outputs.append({"output": canvas.pixels[None]})
    inputs = {"mask": hole_mask[None, ..., None]}
    return Comparison(model.main.info, model.backend, "upscaled hole", inputs, *outputs).check_finished_image()


def check_composed_graph(
    network: ExportableModel, model: Model, graph: GraphSource | None, photos: dict[str, Array]
) -> Iterator[Result]:
    """Yield the checks of the scene model `model`, whose ONNX graph is `graph` unless it is an engine or a checkpoint.

    Texture is selected by `ArgMin`, so a finished image that has any gets a perceptual bound. What has none gets the
    network's bound.
    """
    session, info, reference = model.main, model.main.info, compose_model(network, model.main.info)
    names = reference.module.list_tensors()
    probe = GraphRunner(parse_model(graph), extra_outputs=names, count_non_finite=True) if graph else None
    state = {"state": session.make_zero_inputs()["state"]} if info.is_stream else {}
    reference_state: TensorTable = {}
    with closing(ScenePipeline(model)) as pipeline, torch.no_grad():
        for case, inputs in generate_cases(session, photos):
            inputs |= state
            checker, tensors = _CaseChecker(info, case, inputs), {x: torch.tensor(inputs[x]) for x in info.inputs}
            recorded = probe({name: inputs[name] for name in info.inputs}) if probe else {}
            reference.module.run_steps(tensors, partial(checker.check_step, recorded))
            yield from checker.results

            expected = _to_arrays(reference.module.run_steps(tensors | reference_state, checker.run_reference))
            actual = recorded | session(**inputs)
            if info.is_stream:  # each side feeds back its own state, so that a wrong one shows in a later frame
                state["state"], reference_state["state"] = actual["next_state"], torch.tensor(expected["next_state"])
            masks = {"mask": _mark_nv12_samples(inputs["mask"])} if info.pixel_format == "nv12" else inputs
            finished = _to_images(actual), _to_images({"output": expected["output"]})
            comparison = Comparison(info, model.backend, case, masks, *finished)
            if info.frame_size or "texture" in info.stages:
                yield comparison.check_finished_image(), None
            else:
                yield replace(comparison.check_network(), graph="finished scene"), None
            if (smooth := pipeline.sessions.get_crop(False)) is not session:
                hole = inputs["mask"] != 0  # it fills the margin too, which the pipeline does not paint
                images = smooth(**inputs)["output"], expected["texture/smooth"]
                outputs = ({"output": np.where(hole, image, 0)} for image in images)
                yield Comparison(info, model.backend, case, inputs, *outputs).check_network(), None
        if not info.frame_size:
            yield _check_upscaled_hole(pipeline, reference, next(iter(photos.values()))), None
