"""Versioned formats, and upgrading the documents that earlier releases stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from inpaintrt.errors import DamagedArtifactError, InputError

Document = dict[str, Any]


@dataclass(frozen=True)
class StoredFormat:
    """A format and its history. A new optional field needs no migration, since readers supply its default."""

    name: str
    migrations: tuple[Callable[[Document], Document], ...] = ()  # the first upgrades version 1 to version 2

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.migrations) + 1

    def upgrade_document(self, document: Document, source: object) -> Document:
        """Return `document` in the current version. `source` names it in errors.

        Raises:
            InputError: A later release wrote the document.
            DamagedArtifactError: It lacks a field that its version requires.
        """
        try:
            version = int(document["format_version"])
            if version < 1:
                raise ValueError(f"format_version is {version}")
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedArtifactError(f"{source} is damaged: it is not valid {self.name} data ({error!r})") from error
        if version > self.version:
            raise InputError(
                f"{source} has {self.name} format version {version}, and this release reads up to {self.version}: "
                "upgrade inpaintrt"
            )
        return document | {"format_version": self.version}
