"""Value labels for the help, such as INTEGER, in place of the Python types that Typer prints."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from typer import Context

_LABEL_BY_TYPE = {"bool": "", "str": "TEXT", "int": "INTEGER", "float": "NUMBER", "path": "PATH"}


def _format_label(display_type: Callable[[Context], str], ctx: Context) -> str:
    """`display_type` returns, for example, <bool>, <int range>, <list[str]> or <white|black>."""
    name = re.sub(r"^<(\w+\[)?|( range)?\]?>$", "", display_type(ctx))
    return _LABEL_BY_TYPE.get(name.lower(), name)


def replace_type_labels(command: Any, parent: Context | None = None) -> None:
    """Relabel every parameter of `command` and its subcommands. Typer has no setting for this."""
    context = Context(command, parent, **command.context_settings)
    for parameter in command.get_params(context):
        parameter.display_type = partial(_format_label, parameter.display_type)
    for subcommand in getattr(command, "commands", {}).values():
        replace_type_labels(subcommand, context)
