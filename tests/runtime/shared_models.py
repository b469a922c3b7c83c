from contextlib import nullcontext

import pytest


@pytest.fixture(autouse=True)
def reuse_open_models(request, monkeypatch):
    """Give `fill` the session's `scene` or `face`. Opening a model takes longer than a test of files does."""
    monkeypatch.setattr("inpaintrt.cli.fill.Inpainter", lambda name, _: nullcontext(request.getfixturevalue(name)))
