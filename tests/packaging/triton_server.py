"""NVIDIA's Triton server, from the nvidia-pytriton wheel, on the loopback interface."""

import contextlib
import io
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

_TIMEOUT_SECONDS = 60


@contextlib.contextmanager
def start_triton(prefix, repositories, backend_directory):
    """Serve `repositories`, and yield the gRPC address. `backend_directory` is created."""
    root = prefix / "lib/python3.12/site-packages/pytriton/tritonserver"
    for name in ("python", "onnxruntime"):
        (backend_directory / name).mkdir(parents=True)
    for file in (*root.glob("backends/python/*.*"), root / "python_backend_stubs/3.12/triton_python_backend_stub"):
        shutil.copy(file, backend_directory / "python")
    shutil.copy(Path(__file__).with_name("substitute_backend.py"), backend_directory / "onnxruntime/model.py")
    library, source = backend_directory / "state/libtriton_state.so", Path(__file__).with_name("state_backend.c")
    library.parent.mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    command = [
        root / "bin/tritonserver",
        *(f"--model-repository={repository}" for repository in repositories),
        f"--backend-directory={backend_directory}",
        *("--grpc-address=127.0.0.1", f"--grpc-port={port}", "--allow-http=false", "--allow-metrics=false"),
    ]
    libraries = root.parents[1] / "nvidia_pytriton.libs"
    environment = {
        "PATH": f"{prefix / 'bin'}:{os.defpath}",  # the embedded interpreter finds its standard library from this
        "LD_LIBRARY_PATH": f"{libraries}:{prefix / 'lib'}",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    log_path, deadline = backend_directory / "server.log", time.monotonic() + _TIMEOUT_SECONDS
    with log_path.open("wb") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process:
        try:
            while "Started GRPCInferenceService" not in (text := log_path.read_text(errors="replace")):
                assert process.poll() is None and time.monotonic() < deadline, text
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()
            try:
                process.wait(_TIMEOUT_SECONDS)
            finally:
                process.kill()


def run_client(package, url, *arguments):
    """Run client.py in this process, on the arguments that are not None."""
    argv, error = ["client.py", "--url", url, *map(str, filter(None, arguments))], io.StringIO()
    with (
        mock.patch.object(sys, "argv", argv),
        contextlib.redirect_stderr(error),
        pytest.raises(SystemExit) as exit_info,
    ):
        runpy.run_path(str(package / "client.py"), run_name="__main__")
    return subprocess.CompletedProcess(argv, exit_info.value.code, "", error.getvalue())
