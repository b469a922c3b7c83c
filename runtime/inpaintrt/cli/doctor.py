"""The `doctor` command."""

import json
from contextlib import closing
from importlib.util import find_spec

from inpaintrt.backends.registry import list_auto_backends, open_model
from inpaintrt.backends.tensorrt.library import get_version, is_rtx, load_tensorrt
from inpaintrt.cli.options import JsonOption
from inpaintrt.cli.tables import print_table
from inpaintrt.errors import InputError, format_install_hint

_EXTRAS = {
    "train, eval": ("train", ("torch", "accelerate")),
    "export, verify CHECKPOINT, adopt, --backend torch": ("export", ("torch", "onnxscript", "onnxruntime")),
    "demo, serve": ("demo", ("gradio", "prometheus_client")),
    "--point, --box": ("select", ("torch", "transformers")),
    "bench --out": ("bench", ("matplotlib",)),
}


def _diagnose_backend(backend: str) -> str | None:
    try:
        with closing(open_model("scene", backend)) as model:
            model.main(**model.main.make_zero_inputs())
    except InputError as error:
        return str(error)
    except Exception as error:  # a backend's library may raise any type
        return f"{type(error).__name__}: {' '.join(str(error).split())}"
    return None


def _diagnose_build(can_run_tensorrt: bool) -> tuple[str, str, str]:
    try:
        trt = load_tensorrt()
    except Exception as error:
        return "build", "no", str(error)
    return (
        ("build", "yes", get_version(trt))
        if can_run_tensorrt or is_rtx(trt)
        else ("build", "no", "as for --backend tensorrt")
    )


def doctor(as_json: JsonOption = False) -> None:
    """Report what is installed, what works, and how to fix the rest."""
    from inpaintrt.bench.machine import describe_machine

    machine = describe_machine()
    errors = {backend: _diagnose_backend(backend) for backend in list_auto_backends()}
    rows = [
        (f"--backend {name}", "no" if error else "yes", error or "ran the scene model")
        for name, error in errors.items()
    ]
    rows.append(_diagnose_build(not errors["tensorrt"]))
    for commands, (extra, modules) in _EXTRAS.items():
        rows.append(
            (commands, "yes", "installed")
            if all(map(find_spec, modules))
            else (commands, "no", format_install_hint(extra))
        )
    warnings = []
    if {"onnxruntime", "onnxruntime-gpu"} <= machine.keys():
        warnings.append(
            f"onnxruntime and onnxruntime-gpu overwrite each other: uninstall both, then {format_install_hint('gpu')}"
        )
    auto_backend = next((name for name, error in errors.items() if not error), None)

    if as_json:
        parts = [{"part": part, "works": works == "yes", "detail": detail} for part, works, detail in rows]
        report = {"machine": machine, "parts": parts, "auto_backend": auto_backend, "warnings": warnings}
        print(json.dumps(report, indent=2))
        return
    print_table(("installed", "version"), machine.items())
    print_table(("part", "works", "detail"), rows)
    print(*warnings, f"auto uses {auto_backend or 'nothing'}", sep="\n")
