"""Enlarging a finished crop back to the photo's resolution, with the detail that the crop was too small to hold."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.operators import (
    get_size,
    move_axis_last,
    move_last_axis,
    resize,
    to_hole,
    to_luma,
    to_planes,
)
from inpaintrt_export.graphs.texture import shift_planes

_DETAIL_GAIN = 1.15  # makes up for the sources that are muted


def _stack_corners(planes: Tensor) -> Tensor:
    """[N,C,H,W] to [N,4C,H,W]: each pixel with its neighbours to the right, below, and both."""
    padded = F.pad(planes, (0, 1, 0, 1), "replicate")
    return torch.cat([planes, padded[..., :-1, 1:], padded[..., 1:, :-1], padded[..., 1:, 1:]], 1)


def _select_rows(table: Tensor, indices: Tensor) -> Tensor:
    """[N,A,B,C] and [N,D] to [N,D,B,C]."""
    batch_size, length = table.shape[:2]
    indices = indices.long() + (torch.arange(batch_size, device=table.device) * length)[:, None]
    return F.embedding(indices, table.flatten(0, 1).flatten(1)).unflatten(2, table.shape[2:])


def _locate_samples(coordinates: Tensor, origin: Tensor, scale: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """The crop pixel before each photo coordinate, and the fraction of the way to the next."""
    position = torch.minimum(((coordinates + 0.5 - origin) / scale - 0.5).clamp(min=0), length - 1)
    index = position.floor()
    return index, (position - index)[..., None, None]


def _read_hole(mask: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices, mask.reshape(-1, 1)).reshape(indices.shape).float().clamp(0, 1)


class UpscaleStage(nn.Module):
    """Interpolates the crop, and adds the luma detail of the photo along the texture stage's offsets.

    With `gathers_uint8`, only the pixels that are read are converted, which saves a CPU the whole photo in float32.
    TensorRT does not allow that.
    """

    outputs = ("output",)

    def __init__(self, gathers_uint8: bool = False) -> None:
        super().__init__()
        self.gathers_uint8 = gathers_uint8

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        rows: Tensor,
        columns: Tensor,
        window: Tensor,
        crop: Tensor,
        hidden: Tensor,
        field: Tensor,
    ) -> tuple[Tensor, ...]:
        """The pixels of `image` at `rows` and `columns`, with the hole of `mask` filled.

        `window` is [N,4]: the left and top of `crop` in `image`, and image pixels per crop pixel along x and y.
        """
        planes, size = to_planes(crop), get_size(to_hole(hidden))
        offsets = F.interpolate(field[:, :2], planes.shape[2:], mode="nearest")
        known = 1 - to_hole(hidden)
        known = (F.avg_pool2d(known, 3, 1, 1) > 0.99).float()  # also 0 on the border, where offsets are clamped
        source = shift_planes(torch.cat([_stack_corners(to_luma(planes)), known], 1), offsets, 1)
        gain, limit = _stack_corners(resize(field[:, 2:], planes.shape[2:])).unflatten(1, (4, 2)).chunk(2, 2)
        extras = [
            source[:, :4, None],
            gain * source[:, 4:, None] * _DETAIL_GAIN,
            limit * window[:, 2:3, None, None, None].sqrt(),
        ]
        corners = torch.cat([_stack_corners(planes).unflatten(1, (4, 3)), *extras], 2)  # [N,4,6,H,W]

        # Bilinear interpolation, along x and then along y. The results are [N,rows,C,columns].
        column_indices, x = _locate_samples(columns, window[:, 0:1], window[:, 2:3], size[0])
        row_indices, y = _locate_samples(rows, window[:, 1:2], window[:, 3:4], size[1])
        tops = corners[:, :2]
        left, right = (
            move_last_axis(side[:, 0], 1) for side in torch.cat([tops, corners[:, 2:] - tops], 2).chunk(2, 1)
        )
        wide = _select_rows(left, column_indices) + _select_rows(right - left, column_indices) * x
        halves = move_axis_last(wide, 1).chunk(2, 1)  # [N,6,H,columns]: the upper row, and the step down
        smooth, source_luma, gain, limit = (
            _select_rows(top.transpose(1, 2), row_indices) + _select_rows(slope.transpose(1, 2), row_indices) * y
            for top, slope in zip(*(part.split([3, 1, 1, 1], 1) for part in halves), strict=True)
        )

        photo, marks = (image, mask) if self.gathers_uint8 else (image.float(), mask.float())
        batch_size, height, width = photo.shape[:3]
        steps = (offsets * window[:, 2:, None, None]).round()
        steps = move_last_axis(steps[:, 1:].int() * width + steps[:, :1].int(), 1)
        steps = _select_rows(move_axis_last(_select_rows(steps, column_indices), 1).transpose(1, 2), row_indices)
        first_rows = torch.arange(batch_size, device=image.device)[:, None] * height
        indices = ((rows.long() + first_rows) * width).int()[..., None, None] + columns.int()

        # Outside the hole a pixel is its own source, so one read serves both the copy and the composite.
        hole = _read_hole(marks, indices)
        last_index = torch.scalar_tensor(batch_size * height * width - 1, dtype=torch.int32, device=image.device)
        indices = torch.minimum((indices + steps * hole.int()).clamp(min=0), last_index)
        copied = move_last_axis(F.embedding(indices.squeeze(2), photo.reshape(-1, 3)), 2).float()
        detail = (to_luma(copied, 2) - source_luma) * gain * (1 - _read_hole(marks, indices))
        filled = (smooth + (torch.minimum(torch.maximum(detail, -limit), limit) + 0.5)).clamp(0, 255)
        output = copied * (1 - hole) + filled * hole  # the cast truncates
        if self.gathers_uint8:
            return (move_axis_last(output.to(torch.uint8), 2),)
        return (move_axis_last(output, 2).to(torch.uint8),)
