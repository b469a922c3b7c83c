"""The configs of the three scene architectures."""

from pydantic import PositiveInt, model_validator

from inpaintrt_train.network import Settings

CELL = 4  # the compact network works on cells of this many pixels a side
HEAD_CHANNELS = 64  # of each attention head in the attention network


class DualBranchConfig(Settings):
    texture_widths: tuple[PositiveInt, ...]
    structure_widths: tuple[PositiveInt, ...]
    kernels: tuple[PositiveInt, ...]  # of the stride-2 layers
    features: PositiveInt  # output channels of each branch
    key_grid: PositiveInt | None  # None: every patch is a key
    largest_size: PositiveInt
    working_size: PositiveInt = 256
    # Table 2's ablations
    structure_branch: bool = True
    fusion: bool = True
    attention: bool = True


class PaperSceneConfig(DualBranchConfig):
    @property
    def stride(self) -> int:
        return max(2 ** len(self.kernels), 4)  # the head works at quarter size

    @model_validator(mode="after")
    def _check_depths(self) -> "PaperSceneConfig":
        if not len(self.texture_widths) == len(self.structure_widths) == len(self.kernels):
            raise ValueError("texture_widths and structure_widths need one entry per entry of kernels")
        return self


class CompactSceneConfig(DualBranchConfig):
    @property
    def stride(self) -> int:
        return max(CELL * 2 ** len(self.kernels), 32)  # `fill_push_pull` halves the image five times

    @model_validator(mode="after")
    def _check_depths(self) -> "CompactSceneConfig":
        if not len(self.texture_widths) == len(self.structure_widths) == len(self.kernels) + 1:
            raise ValueError("texture_widths and structure_widths need one entry for the stem and one per kernel")
        return self


class AttentionSceneConfig(Settings):
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]  # at 1/2, 1/4, 1/8 and 1/16 size
    structure_widths: tuple[PositiveInt, PositiveInt, PositiveInt]  # at 1/2, 1/4 and 1/8 size
    depth: PositiveInt  # self-attention blocks in the trunk
    largest_size: PositiveInt = 1024
    working_size: PositiveInt = 256

    @property
    def stride(self) -> int:
        return 16

    @model_validator(mode="after")
    def _check_head_count(self) -> "AttentionSceneConfig":
        if self.widths[-1] % HEAD_CHANNELS:
            raise ValueError(f"the last of widths must be a multiple of {HEAD_CHANNELS}")
        return self
