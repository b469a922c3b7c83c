"""Rendering the files of a package format from its templates."""

from pathlib import Path
from string import Template

from inpaintrt.packaging.manifest import Files

_DIRECTORY = Path(__file__).parent / "templates"


def render_templates(package_format: str, **values: str) -> Files:
    """Return the format's template files, with `values` substituted in README.md. Code is copied unchanged."""
    files = {path.name: path.read_bytes() for path in sorted((_DIRECTORY / package_format).iterdir()) if path.is_file()}
    return files | {"README.md": Template(files["README.md"].decode()).substitute(values).encode()}
