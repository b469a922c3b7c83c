"""The README's own commands."""

import re
import shlex
from pathlib import Path

import pytest

from inpaintrt import samples
from inpaintrt.io.decode import read_rgb
from tests.helpers import assert_cli_success, assert_filled

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "runtime").symlink_to(ROOT / "runtime")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_readmes_commands(checkout):
    text = re.sub(r"--runs \d+", "--runs 1", README.replace("\\\n", " "))
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    commands = [shlex.split(part, comments=True) for block in blocks for part in re.split(r"&&|\n", block)]
    # Those with placeholders in capitals need the reader's own files, and the servers have their own tests.
    runnable = [
        c[1:]
        for c in commands
        if c[:1] == ["inpaintrt"] and c[1] not in ("demo", "serve") and not any(map(str.isupper, c))
    ]
    assert len(runnable) >= 4
    for command in runnable:
        assert_cli_success(*command)
    photo, mask = map(read_rgb, samples.SCENES["rocket"])
    assert_filled(read_rgb(checkout / "filled.png"), photo, mask[..., 0])


def test_the_readmes_python(checkout):
    names = {
        "image": read_rgb(samples.FACE[0]),
        "mask": read_rgb(samples.FACE[1]),
        "photo": read_rgb(samples.FACE_REFERENCE),
    }
    exec(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], names)
    assert_filled(names["result"], names["image"], names["mask"][..., 0])


def test_the_docs_links_resolve():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
