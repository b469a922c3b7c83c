"""The C++ sample, compiled against ONNX Runtime's C++ package."""

import os
import re
import shutil
import subprocess

from inpaintrt.backends.registry import open_session
from tests.helpers import write_shipped_graph
from tests.packaging.programs import (
    assert_matches_python,
    assert_program_error,
    assert_program_success,
    assert_rejects_bad_files,
    list_case_files,
)


def test_the_sample_builds_as_its_readme_says_and_is_within_one_level_of_python(native_prefix, cpp_package, tmp_path):
    package = shutil.copytree(cpp_package, tmp_path / cpp_package.name)
    commands = re.search(r"```sh\n(.*?)```", (package / "README.md").read_text(), re.DOTALL)[1]
    environment = {"ONNXRUNTIME_PREFIX": str(native_prefix), "CXXFLAGS": "-Wall -Wextra -Werror"}
    commands = commands.replace("cmake -S", "cmake -DCMAKE_BUILD_TYPE=None -S")  # optimising stb doubles the time
    subprocess.run(["sh", "-ec", commands], cwd=package, env=os.environ | environment, check=True)
    session = open_session(package / "model.onnx", "cpu")
    assert_matches_python(session, *list_case_files(package, "rocket"), package / "filled.png")

    def run_sample(*files, model=package / "model.onnx"):
        return subprocess.run([package / "build/inpaint", model, *files], text=True, capture_output=True)

    for case in ("coffee", "small-hole"):
        files = *list_case_files(package, case), tmp_path / "filled.png"
        assert_program_success(run_sample(*files))
        assert_matches_python(session, *files)
    assert_rejects_bad_files(run_sample, tmp_path)
    assert_program_error("not a frame graph", run_sample(*files, model=write_shipped_graph(tmp_path / "crop.onnx")))
    assert_program_error("missing.onnx", run_sample(*files, model=tmp_path / "missing.onnx"))
