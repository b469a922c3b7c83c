import pytest

from inpaintrt import Inpainter, InputError, samples
from inpaintrt.backends.onnxruntime import CpuSession
from inpaintrt.io.decode import read_rgb
from inpaintrt_demo.models import ModelRegistry
from tests.helpers import make_box_mask, write_shipped_graph


@pytest.fixture
def scene_sessions(monkeypatch):
    """Every scene session that is opened during the test."""
    sessions, initialize = [], CpuSession.__init__

    def record_session(session, *args, **kwargs):
        initialize(session, *args, **kwargs)
        if session.info.task == "scene":
            sessions.append(session)

    monkeypatch.setattr(CpuSession, "__init__", record_session)
    return sessions


@pytest.mark.parametrize("order", [1, -1], ids=["scene first", "face first"])
def test_the_face_model_uses_the_given_scene_model(tmp_path, scene_sessions, order):
    custom_path = write_shipped_graph(tmp_path / "custom.onnx", "scene")
    models = ModelRegistry([str(custom_path), "face"][::order], "cpu")
    assert list(models.inpainters) == ["custom.onnx", "face"][::order]

    photo, mask = map(read_rgb, samples.FACE)
    mask = mask[..., 0] | make_box_mask(photo, 0.8, 0.8, 0.9, 0.9)  # the box needs the scene model
    models.get_inpainter(None, "face")(photo, mask, read_rgb(samples.FACE_REFERENCE))
    assert scene_sessions == [models.get_inpainter("custom.onnx", "scene").model.main]


def test_a_face_model_alone_offers_no_scene_model(scene_sessions):
    models = ModelRegistry(["face"], "cpu")
    assert len(scene_sessions) == 1
    with pytest.raises(InputError, match="--model scene"):
        models.get_inpainter(None, "scene")


def test_duplicate_names_are_rejected():
    with pytest.raises(InputError, match="same file name"):
        ModelRegistry(["a/model.onnx", "b/model.onnx"], "cpu")


def test_closing_a_face_model_leaves_the_shared_scene_model_open(scene, face, monkeypatch):
    closed_sessions = []
    monkeypatch.setattr(CpuSession, "close", lambda session: closed_sessions.append(session))
    Inpainter("face", "cpu", scene=scene).close()
    assert closed_sessions and scene.model.main not in closed_sessions
    with pytest.raises(InputError, match="must be a scene model"):
        Inpainter("face", "cpu", scene=face)
