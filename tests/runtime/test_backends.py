"""The session contract and the backend registry."""

import numpy as np
import pytest

from inpaintrt import BackendUnavailableError, InputError
from inpaintrt.backends import registry
from inpaintrt.backends.registry import BackendSpec, get_backend, open_model, open_session, register_backend
from tests.runtime.graphs import make_frame_graph, make_stage_graph


def make_stage_inputs(*shape):
    return {"levels": np.full(shape, 3, np.uint8), "offsets": np.full(shape[::-1], 0.5, np.float32).T}


@pytest.mark.parametrize("backend", ["cpu", "opencv"])
def test_any_inputs_axes_and_outputs_on_the_cpu(backend):
    session = open_session(make_stage_graph(), backend)
    assert not session.compiles_per_shape and session.preferred_shapes == ()
    shapes = (1, 4, 5, 2), (2, 3, 3, 999), (1, 4, 5, 2)
    results = [session(**make_stage_inputs(*shape), unused=None) for shape in shapes]
    session(**{name: 2 * x for name, x in make_stage_inputs(*shapes[0]).items()})  # must not overwrite a result
    for shape, outputs in zip(shapes, results, strict=True):
        assert np.array_equal(outputs["total"], np.full(shape, 3.5))
        assert np.array_equal(outputs["doubled"], np.ones(shape))


def test_invalid_inputs_are_named_even_after_a_valid_call():
    session, valid = open_session(make_stage_graph(), "cpu", axes={"K": 2}), make_stage_inputs(1, 4, 5, 2)
    session(**valid)
    for inputs, cause in (
        ({"levels": valid["levels"]}, "also needs offsets"),
        (valid | {"offsets": valid["levels"]}, r"offsets is uint8 \[1, 4, 5, 2\], but float32"),
        (
            valid | {"offsets": valid["offsets"][:, :3]},
            r"offsets is float32 \[1, 3, 5, 2\], but float32 \[1, 4, 5, 2\]",
        ),
        (valid | {"levels": valid["levels"][0]}, r"levels is uint8 \[4, 5, 2\]"),
        (make_stage_inputs(1, 4, 5, 3), r"but uint8 \[1, 4, 5, 2\] is expected"),
        (make_stage_inputs(1, 65, 5, 2), "1x65x5, but this blend graph takes 1x1x1 to 64x64x64"),
    ):
        with pytest.raises(InputError, match=cause):
            session(**inputs)
    session.close()
    with pytest.raises(InputError, match="closed"):
        session(**valid)


@pytest.mark.parametrize(
    ("axes", "cause"), [({"Q": 1}, "not a dynamic axis"), ({"H": 65}, "up to"), ({"K": 0}, "positive")]
)
def test_invalid_axes(axes, cause):
    with pytest.raises(InputError, match=cause):
        open_session(make_stage_graph(), "cpu", axes=axes)


@pytest.mark.parametrize("backend", ["cpu", "opencv"])
def test_a_fixed_graph_has_one_shape(backend):
    session = open_session(make_frame_graph(640, 360), backend)
    assert session.min_shape == session.max_shape == (1, 360, 640)
    assert session(**session.make_zero_inputs())["output"].shape == (1, 360, 640, 3)


def test_auto_follows_priority_and_availability(monkeypatch, logged_warnings):
    def raise_unavailable(*arguments):
        raise BackendUnavailableError("the accelerator is busy")

    monkeypatch.setattr(registry, "_backends", {"cpu": get_backend("cpu")})
    register_backend(BackendSpec("failing", raise_unavailable, auto_priority=99))
    register_backend(BackendSpec("absent", None, check_available=raise_unavailable, auto_priority=100))
    register_backend(BackendSpec("named-only", None))
    assert open_model("scene").backend == "cpu"
    assert logged_warnings == ["auto skips the failing backend: the accelerator is busy"]
    with pytest.raises(BackendUnavailableError, match="busy"):
        open_model("scene", "absent")
    with pytest.raises(InputError, match="already registered"):
        register_backend(BackendSpec("cpu", None))
    with pytest.raises(InputError, match=r"no backend 'gpu': choose from auto, cpu, failing.*torch"):
        open_model("scene", "gpu")
