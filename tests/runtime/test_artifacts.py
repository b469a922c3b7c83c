"""The stored formats.

Release 0.3.0 wrote the metadata, index, sidecar and outputs in stored/0.3.0, for graphs of a few operators. The engine
is the TensorRT double's, and adopted.onnx is what its `adopt` wrote for a graph with LaMa's signature.
"""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from inpaintrt import DamagedArtifactError, Inpainter, InputError
from inpaintrt.artifacts.engines import load_engine, locate_network_engine, save_engine
from inpaintrt.artifacts.metadata import GraphInfo, read_info
from inpaintrt.artifacts.migrations import StoredFormat
from inpaintrt.artifacts.protobuf import iterate_fields
from inpaintrt.backends.registry import open_model
from tests.helpers import assert_filled, make_box_mask
from tests.runtime.graphs import make_frame_graph

STORED = Path(__file__).parent / "stored" / "0.3.0"


@pytest.fixture
def stored_copy(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def update_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("network_only", [False, True])
@pytest.mark.parametrize(("name", "backend"), [("scene.onnx", "cpu"), ("face", "cpu"), ("scene.engine", "tensorrt")])
def test_files_of_0_3_0_give_the_same_output(install_fake_gpu, name, backend, network_only):
    install_fake_gpu("10.3")
    with closing(open_model(STORED / name, backend, network_only=network_only)) as model:
        tensors = dict(np.load(STORED / "tensors.npz"))
        assert model.path == STORED / name and len(model.graphs) == (4 if name == "face" else 1)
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
    update_json(stored_copy / "scene.engine.json", format_version=3)
    with pytest.raises(InputError, match=r"engine sidecar format version 3, .* up to 2: upgrade"):
        load_engine(stored_copy / "scene.engine")
    with pytest.raises(InputError, match="graph metadata format version 2"):
        GraphInfo.from_metadata(read_info(STORED / "scene.onnx").to_metadata() | {"format_version": "2"}, "file")


def test_metadata_round_trips_and_ignores_unknown_keys():
    info = read_info(make_frame_graph(16, 9))
    assert (info.stages, info.frame_size) == (("blend",), (16, 9))
    assert GraphInfo.from_metadata(info.to_metadata() | {"author": "not JSON"}, "file") == info


@pytest.mark.parametrize(
    "change", [{"inputs": "[]"}, {"inputs": '{"image": ["colour", []]}'}, {"stages": "3"}, {"format_version": "x"}]
)
def test_malformed_metadata_is_a_damaged_artifact(change):
    with pytest.raises(DamagedArtifactError, match="file has damaged metadata"):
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


def test_the_sidecar_records_the_network_only_engine(tmp_path):
    engine, path = load_engine(STORED / "scene.engine"), tmp_path / "scene.engine"
    save_engine(engine, path, network := replace(engine, plan=b"network", onnx_sha256="1"))
    assert load_engine(path) == engine and load_engine(locate_network_engine(path)) == network
    save_engine(engine, locate_network_engine(path))
    with pytest.raises(DamagedArtifactError, match=r"scene\.network\.engine is missing or is another model's"):
        locate_network_engine(path)


def test_the_field_iterator_skips_scalars_and_rejects_truncation():
    message = onnx.AttributeProto(name="a" * 200, f=1.5, i=-1, s=b"text").SerializeToString()
    assert [(number, message[span]) for number, span in iterate_fields(message)] == [(1, b"a" * 200), (4, b"text")]
    with pytest.raises(ValueError, match="truncated"):
        list(iterate_fields(message[:-1]))
