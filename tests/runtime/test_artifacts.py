"""The stored formats.

Release 0.3.0 wrote the metadata, index, sidecar and outputs in stored/0.3.0, for graphs of a few operators. The engine
is the TensorRT double's, and adopted.onnx is what its `adopt` wrote for a graph with LaMa's signature.
Release 0.4.0 wrote stored/0.4.0 from the small checkpoint CHECKPOINT, with the same double.
"""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch  # noqa: F401 (it cannot be imported once the double of CUDA is installed)

from inpaintrt import DamagedArtifactError, Inpainter, InputError
from inpaintrt.artifacts.engines import load_engine, locate_companions, save_engine
from inpaintrt.artifacts.metadata import GraphInfo, read_info
from inpaintrt.artifacts.migrations import StoredFormat
from inpaintrt.artifacts.protobuf import iterate_fields
from inpaintrt.backends.registry import open_model
from tests.helpers import assert_cli_success, assert_filled, compute_psnr, make_box_mask
from tests.runtime.graphs import make_frame_graph

STORED = Path(__file__).parent / "stored" / "0.3.0"
STORED_0_4_0 = STORED.with_name("0.4.0")
CHECKPOINT = Path(__file__).parents[1] / "train/stored/713bd1f/scene-paper/generator.safetensors"


@pytest.fixture
def stored_copy(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(("name", "backend"), [("scene.onnx", "cpu"), ("face", "cpu"), ("scene.engine", "tensorrt")])
def test_files_of_0_3_0_give_the_same_output(install_fake_gpu, name, backend):
    install_fake_gpu("10.3")
    with closing(open_model(STORED / name, backend)) as model:
        tensors = dict(np.load(STORED / "tensors.npz"))
        assert len(model.graphs) == (4 if name == "face" else 1)
        for task, session in model.graphs.items():
            assert (session.info.stages, session.info.frame_size) == ((), None)
            output = session(image=tensors["image"], mask=tensors["mask"])["output"]
            assert np.array_equal(output, tensors[f"{name} {task}"])


@pytest.mark.parametrize("texture", [False, True])
def test_a_graph_adopted_by_0_3_0_fills_photos(photo, texture):
    mask = make_box_mask(photo)
    with Inpainter(STORED / "adopted.onnx", "cpu") as inpaint:
        assert_filled(inpaint(photo, mask, texture=texture), photo, mask)


def test_an_engine_of_0_3_0_prefers_shapes_inside_its_one_profile(install_fake_gpu):
    install_fake_gpu("10.3")
    with closing(open_model(STORED / "scene.engine")) as model:
        assert model.main.preferred_shapes == ((4, 64, 64), (1, 256, 256), (1, 512, 512))


def test_migrations_run_in_order_from_the_stored_version():
    stored = StoredFormat("toy", (lambda x: x | {"steps": x["steps"] + "a"}, lambda x: x | {"steps": x["steps"] + "b"}))
    upgraded = [stored.upgrade_document({"format_version": version, "steps": ""}, "file") for version in (1, 2, 3)]
    assert upgraded == [{"format_version": 3, "steps": steps} for steps in ("ab", "b", "")]


def test_each_format_rejects_a_later_version_of_its_own(stored_copy):
    update_json(stored_copy / "face" / "model.json", format_version=2)
    with pytest.raises(InputError, match=r"bundle format version 2, .* up to 1: upgrade"):
        open_model(stored_copy / "face")
    update_json(stored_copy / "scene.engine.json", format_version=4)
    with pytest.raises(InputError, match=r"engine sidecar format version 4, .* up to 3: upgrade"):
        load_engine(stored_copy / "scene.engine")
    with pytest.raises(InputError, match="graph metadata format version 3"):
        GraphInfo.from_metadata(read_info(STORED / "scene.onnx").to_metadata() | {"format_version": "3"}, "file")


def test_metadata_round_trips_and_ignores_unknown_keys():
    info = read_info(make_frame_graph(16, 9))
    assert (info.stages, info.frame_size) == (("blend",), (16, 9))
    assert GraphInfo.from_metadata(info.to_metadata() | {"author": "not JSON"}, "file") == info


@pytest.mark.parametrize(
    "change", [{"inputs": "[]"}, {"inputs": '{"image": ["colour", []]}'}, {"stages": "3"}, {"format_version": "x"}]
)
def test_malformed_metadata_is_a_damaged_artifact(change):
    with pytest.raises(DamagedArtifactError, match=r"file (has damaged metadata|is damaged)"):
        GraphInfo.from_metadata(read_info(STORED / "scene.onnx").to_metadata() | change, "file")


@pytest.mark.parametrize(
    ("model", "file"),
    [("scene.onnx", "scene.onnx"), ("face", "face/model.json"), ("scene.engine", "scene.engine.json")],
)
def test_a_truncated_file_is_a_damaged_artifact(install_fake_gpu, stored_copy, model, file):
    install_fake_gpu()
    (stored_copy / file).write_bytes((STORED / file).read_bytes()[:90])
    with pytest.raises(DamagedArtifactError, match=file):
        open_model(stored_copy / model)


def test_the_sidecar_records_the_other_engines_of_a_fill(tmp_path):
    engine, path = load_engine(STORED / "scene.engine"), tmp_path / "scene.engine"
    save_engine(engine, path, {"upscale": (upscale := replace(engine, plan=b"upscale", onnx_sha256="1"))})
    assert load_engine(path) == engine and load_engine(locate_companions(path)["upscale"]) == upscale
    save_engine(engine, locate_companions(path)["upscale"])
    with pytest.raises(DamagedArtifactError, match=r"scene\.upscale\.engine is missing or is another model's"):
        locate_companions(path)


@pytest.mark.parametrize("name", ["scene.onnx", "scene.engine"])
def test_a_crop_graph_of_0_4_0_gives_its_own_result_and_verifies(install_fake_gpu, photo, name):
    install_fake_gpu()
    image = photo[:64, :64].copy()
    mask, backend = make_box_mask(image, 0.2, 0.2, 0.8, 0.8), "cpu" if name == "scene.onnx" else "tensorrt"
    inputs = {"image": image[None], "mask": mask[None, ..., None]}
    (expected,) = onnxruntime.InferenceSession(STORED_0_4_0 / "scene.onnx").run(None, inputs)[0]
    with Inpainter(STORED_0_4_0 / name, backend) as inpaint:
        assert compute_psnr(inpaint(image, mask), expected) > 50
        assert_filled(smooth := inpaint(image, mask, texture=False), image, mask)
        assert not np.array_equal(smooth, expected)
    assert_cli_success("verify", CHECKPOINT, STORED_0_4_0 / name, "--backend", backend)


def test_a_package_of_0_4_0_verifies_and_its_frame_graph_fills(photo):
    checks = json.loads(assert_cli_success("verify", STORED_0_4_0 / "package", "--backend", "cpu", "--json").out)
    assert {check["graph"] for check in checks["checks"]} == {"finished scene", "scene"}
    image = photo[:48, :64]
    with Inpainter(STORED_0_4_0 / "package/models/inpaint/1/model.onnx", "cpu") as inpaint:
        assert_filled(inpaint(image, mask := make_box_mask(image)), image, mask)


def test_the_field_iterator_skips_scalars_and_rejects_truncation():
    message = onnx.AttributeProto(name="a" * 200, f=1.5, i=-1, s=b"text").SerializeToString()
    assert [(number, message[span]) for number, span in iterate_fields(message)] == [(1, b"a" * 200), (4, b"text")]
    with pytest.raises(ValueError, match="truncated"):
        list(iterate_fields(message[:-1]))
