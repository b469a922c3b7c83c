import hashlib
from types import SimpleNamespace
from unittest import mock

import pytest

from inpaintrt import Selector
from inpaintrt.pipelines.selection.network import open_network
from tests.selection.scene import draw_scene


@pytest.fixture(scope="session")
def network():
    """The real network. Its image encoder is memoised, so that each distinct image costs its seconds only once."""
    network, outputs = open_network("cpu"), {}
    compute_features = network.model.get_image_features

    def get_image_features(pixel_values, **options):
        key = hashlib.sha256(pixel_values.contiguous().numpy()).digest()
        if key not in outputs:
            outputs[key] = compute_features(pixel_values, **options)
        features = outputs[key]
        return SimpleNamespace(
            fpn_hidden_states=list(features.fpn_hidden_states), fpn_position_encoding=features.fpn_position_encoding
        )

    network.model.get_image_features = get_image_features
    network.encode_image = mock.Mock(wraps=network.encode_image)
    return network


@pytest.fixture(autouse=True)
def share_network(request, monkeypatch):
    monkeypatch.setattr("inpaintrt.selector.open_network", lambda device: request.getfixturevalue("network"))


@pytest.fixture
def encoder(network):
    """Counts the calls of the image encoder."""
    network.encode_image.reset_mock()
    return network.encode_image


@pytest.fixture
def selector():
    return Selector()


@pytest.fixture
def photo():
    return draw_scene()


@pytest.fixture
def remove_extra(monkeypatch):
    monkeypatch.setattr("inpaintrt.pipelines.selection.network.find_spec", lambda name: None)
