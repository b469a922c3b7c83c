"""Library error messages in terms of the page's controls."""

from inpaintrt.parameters import translate_parameters

_LABEL_BY_PARAMETER = {
    "backend": "Backends",
    "hole": "Hole colour",
    "model": "Model",
    "reference": "Open a reference",
    "region": "Region",
}


def format_page_error(message: str) -> str:
    """Replace the parameters that `message` names with the labels of the page's controls."""
    message = message.replace("use the scene model", "use the “Remove” tab")
    return translate_parameters(message, _LABEL_BY_PARAMETER, "“{control}: {value}”")
