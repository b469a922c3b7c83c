"""Translation of the parameter names in error messages.

A library message names a parameter in backticks, as `grow` or `hole="black"`. Each front end replaces these with its
own flags or controls before it shows the message.
"""

import re
from collections.abc import Mapping

_PARAMETER_PATTERN = re.compile(r'`(\w+)(?:="?([^`"]*)"?)?`')


def translate_parameters(message: str, controls: Mapping[str, str], template: str = "{control} {value}") -> str:
    """Replace the parameters that `message` names with a front end's controls.

    Args:
        message: The text of a library error.
        controls: The flag or label for each parameter, such as `{"hole": "--hole"}`. Others are left unchanged.
        template: The format of a parameter that has a value, with the fields `control` and `value`.
    """

    def format_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in controls:
            return match[0]
        return controls[name] if value is None else template.format(control=controls[name], value=value)

    return _PARAMETER_PATTERN.sub(format_match, message)
