"""The configs of the two face architectures."""

from typing import ClassVar

from pydantic import PositiveInt, model_validator

from inpaintrt_train.network import Settings

CELL = 4  # the compact generator works on cells of this many pixels a side


class FaceConfig(Settings):
    identity_stem_stride: ClassVar[int]

    size: PositiveInt
    identity_widths: tuple[PositiveInt, ...]
    identity: PositiveInt  # length of the identity code

    @property
    def stride(self) -> int:
        return 32

    @model_validator(mode="after")
    def _check_depths(self) -> "FaceConfig":
        if self.size != self.identity_stem_stride * 2 ** (len(self.identity_widths) + 1):
            raise ValueError("identity_widths must halve the size down to 4x4: add a width for each doubling")
        return self


class PaperFaceConfig(FaceConfig):
    identity_stem_stride = 2

    widths: tuple[PositiveInt, PositiveInt, PositiveInt]


class CompactFaceConfig(FaceConfig):
    identity_stem_stride = CELL

    widths: tuple[PositiveInt, PositiveInt]
