import os
import shutil
from pathlib import Path

import pytest

from tests.helpers import assert_cli_success
from tests.runtime.conftest import install_fake_gpu  # noqa: F401


@pytest.fixture(scope="session")
def native_prefix():
    """The directory that .ci/install-native filled. Once it is named, anything missing from it fails the test."""
    if not (prefix := os.environ.get("INPAINTRT_TEST_PREFIX")):
        pytest.skip("needs ONNX Runtime's C++ package and Triton: see docs/package.md for INPAINTRT_TEST_PREFIX")
    return Path(prefix).resolve()


@pytest.fixture(scope="session")
def cpp_package(tmp_path_factory):
    """A frame graph's package, at a path that needs quoting."""
    directory = tmp_path_factory.mktemp("cpp") / "José's package"
    assert_cli_success("package", "scene-edge", "-o", directory, "--format", "cpp", "--frame", "480x270")
    return directory


@pytest.fixture
def package_copy(cpp_package, tmp_path):
    return shutil.copytree(cpp_package, tmp_path / "package")
