"""The command line. Commands import what they need when they run, so that start-up stays quick."""

import atexit
import gc
import logging
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from PIL.Image import DecompressionBombWarning

from inpaintrt.cli.help import replace_type_labels
from inpaintrt.cli.options import FLAG_BY_PARAMETER
from inpaintrt.errors import InputError, format_install_hint
from inpaintrt.io.files import WRITE_ERROR_CODES
from inpaintrt.parameters import translate_parameters

_BUILT_IN_COMMANDS = ("fill", "video", "build", "package", "bench", "doctor")  # each names a module and its function
_EXTRA_BY_MODULE = {
    **dict.fromkeys(("torch", "accelerate", "safetensors", "skimage", "tensorboard", "huggingface_hub"), "export"),
    **dict.fromkeys(("onnx", "onnx_ir", "onnxscript", "google", "pydantic", "timm"), "export"),
    **dict.fromkeys(("gradio", "fastapi", "fastapi_offline", "uvicorn", "prometheus_client"), "demo"),
    "onnxruntime": "cpu",
    "av": "video",
    "matplotlib": "bench",
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"inpaintrt {version('inpaintrt')}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Fill holes in photos, and train, export and benchmark the networks that do it."""


def create_command_group(command: str) -> Any:
    """Return the root command. If `command` is built in, no other subcommand is imported."""
    app = typer.Typer(
        callback=_declare_global_options,
        context_settings={"help_option_names": ["-h", "--help"]},
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in [command] if command in _BUILT_IN_COMMANDS else _BUILT_IN_COMMANDS:
        app.command(name)(getattr(import_module(f"inpaintrt.cli.{name}"), name))
    if command not in _BUILT_IN_COMMANDS:
        from importlib.metadata import entry_points

        for entry in entry_points(group="inpaintrt.commands"):
            app.add_typer(entry.load())
    group = typer.main.get_command(app)
    replace_type_labels(group)
    return group


def _skip_final_collection() -> None:
    """The collection at exit walks every imported module. Without it, Triton's bindings print a leak report."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    atexit.register(_skip_final_collection)
    log = logging.getLogger("inpaintrt")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a damaged file is reported once, as an InputError
    warnings.simplefilter("ignore", DecompressionBombWarning)  # such a photo raises TooLargeError anyway
    try:
        arguments = sys.argv[1:] or ["--help"]
        sys.exit(create_command_group(arguments[0])(arguments, prog_name="inpaintrt", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _exit_with_error(f"{error.format_message()} (see --help)")
    except InputError as error:
        _exit_with_error(translate_parameters(str(error), FLAG_BY_PARAMETER))
    except ModuleNotFoundError as error:
        extra = _EXTRA_BY_MODULE.get(str(error.name).partition(".")[0])
        if extra is None:
            raise
        _exit_with_error(f"this command needs {error.name}: {format_install_hint(extra)}")
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in WRITE_ERROR_CODES:
            _exit_with_error(f"cannot write {error.filename or 'the output'}: {cause}")
        _exit_with_error(cause if error.filename is None else f"{error.filename}: {cause}")


def _exit_with_error(message: str) -> NoReturn:
    print(f"error: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(2)
