import json
import re
from importlib.metadata import version

import pytest

from inpaintrt.cli import create_command_group
from tests.helpers import assert_cli_success

COMMANDS = list(create_command_group("--help").commands)


@pytest.mark.parametrize("arguments", [[], *([name] for name in COMMANDS)], ids=["root", *COMMANDS])
def test_help_has_a_short_flag_and_no_python_types(arguments, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = assert_cli_success(*arguments, "-h").out
    assert "Usage:" in text and "--help" in text
    assert not re.findall(r"<[a-zA-Z][^<>\n]*>|\b(?:bool|str|int)\b|(?:list|tuple)\[", text)


def test_help_labels_values_and_choices(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = assert_cli_success("train", "--help").out
    for pattern in (r"--data +PATH", r"--steps +INTEGER", r"--set +TEXT", r"--precision +auto\|no\|bf16\|fp16"):
        assert re.search(pattern, text), pattern


def test_version():
    assert assert_cli_success("--version").out == f"inpaintrt {version('inpaintrt')}\n"


def test_doctor_prints_json():
    report = json.loads(assert_cli_success("doctor", "--json").out)
    parts = {part["part"]: part["works"] for part in report["parts"]}
    assert parts["--backend cpu"] is True and parts[f"--backend {report['auto_backend']}"] is True
    assert parts["--backend cuda"] is False or report["machine"]["gpu"] != "none found"
