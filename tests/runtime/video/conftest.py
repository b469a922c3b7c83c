import logging

import cv2
import pytest

from tests.video import make_logo_mask


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("mask.png", make_logo_mask())


@pytest.fixture
def log_messages(monkeypatch):
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(logging.getLogger("inpaintrt"), "handlers", [handler])
    return messages
