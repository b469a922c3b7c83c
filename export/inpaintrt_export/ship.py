"""python -m inpaintrt_export.ship [NAME...]: export stages and shipped checkpoints into the runtime package."""

import sys

import onnx

from inpaintrt.artifacts.bundles import SHIPPED_DIRECTORY
from inpaintrt.artifacts.composition import compose_crop_graph
from inpaintrt.artifacts.stages import locate_stage
from inpaintrt_export.graphs.composed import list_stages
from inpaintrt_export.graphs.exportable import ExportableModel
from inpaintrt_export.graphs.networks import load_exportables
from inpaintrt_export.graphs.stages import STAGES, load_stage
from inpaintrt_export.onnx_writer import serialize_onnx
from inpaintrt_export.passes.deploy_form import optimize_for_inference
from inpaintrt_train import checkpoint


def ship_stage(name: str) -> None:
    model = onnx.load_from_string(serialize_onnx(load_stage(name)))
    del model.graph.value_info[:]  # every runner infers the shapes, and parsing them would slow start-up
    onnx.save(model, locate_stage(name))


def ship_network(name: str, network: ExportableModel) -> None:
    """Write the graph in both precisions, with the initializers that they share in a file of their own."""
    models = {}
    for precision in ("fp32", "fp16"):
        graph = serialize_onnx(optimize_for_inference(network, precision))
        graph = compose_crop_graph(graph, list_stages(network, True)) if network.info.task == "scene" else graph
        models[precision] = onnx.load_from_string(graph)
    half = {tensor.name: tensor for tensor in models["fp16"].graph.initializer}
    # Without the tracer's small constants, the large file stays the same until the checkpoint changes.
    large = (tensor for tensor in models["fp32"].graph.initializer if len(tensor.raw_data) >= 4096)
    shared = {x.name: x for x in sorted(large, key=lambda tensor: tensor.name) if half.get(x.name) == x}
    weights = onnx.ModelProto(graph=onnx.GraphProto(initializer=shared.values()))
    for model in models.values():
        own = [tensor for tensor in model.graph.initializer if tensor.name not in shared]
        del model.graph.initializer[:]
        model.graph.initializer.extend(own)
    for part, model in (models | {"weights": weights}).items():
        (SHIPPED_DIRECTORY / f"{name}.{part}").write_bytes(model.SerializeToString())


if __name__ == "__main__":
    for name in sys.argv[1:] or [*STAGES, *(x.stem for x in checkpoint.SHIPPED_DIRECTORY.glob("*.safetensors"))]:
        if name in STAGES:
            ship_stage(name)
        else:
            for task, exportable in (exportables := load_exportables(name)).items():
                ship_network(f"{name}-{task}" if len(exportables) > 1 else name, exportable)
        print(f"shipped {name}")
