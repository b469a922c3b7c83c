"""Converting a window of NV12 frames to RGB, and its hole back.

The network needs only natural colors, and the two conversions cancel. So one matrix serves every source: BT.709 at
full range, which clips no sample of limited-range video.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt_export.graphs.operators import to_hole, to_pixels, to_planes

_RED, _GREEN, _BLUE = 0.2126, 0.7152, 0.0722  # weights in luma
_U_SCALE, _V_SCALE, _NEUTRAL = 2 * (1 - _BLUE), 2 * (1 - _RED), 128


def convert_to_rgb(y: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Three [N,H,W] planes to uint8 pixels."""
    red, blue = (v - _NEUTRAL) * _V_SCALE, (u - _NEUTRAL) * _U_SCALE
    return to_pixels(torch.stack([y + red, y - (red * _RED + blue * _BLUE) / _GREEN, y + blue], 1))


def convert_to_yuv(rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """uint8 pixels to three [N,1,H,W] planes."""
    red, green, blue = to_planes(rgb).chunk(3, 1)
    luma = red * _RED + green * _GREEN + blue * _BLUE
    return luma, (blue - luma) / _U_SCALE + _NEUTRAL, (red - luma) / _V_SCALE + _NEUTRAL


class FromNv12Stage(nn.Module):
    outputs = ("rgb",)

    def forward(self, image: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        """`rows` [2,H] index the window's luma and chroma in `image`, and `columns` [3,W] its Y, U and V."""
        luma, chroma = (image.float().index_select(1, indices) for indices in rows.unbind())
        y, u, v = (
            x.index_select(2, indices) for x, indices in zip((luma, chroma, chroma), columns.unbind(), strict=True)
        )
        return (convert_to_rgb(y, u, v),)


class ToNv12Stage(nn.Module):
    """Replaces the samples that lie wholly in the hole. A chroma sample that it shares with a known pixel stays."""

    outputs = ("output",)

    def forward(self, image: Tensor, rgb: Tensor, mask: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        """`rows` and `columns` index the window's NV12 samples for each of `image`. One past the end keeps a sample."""
        (luma, u, v), hole = convert_to_yuv(rgb), to_hole(mask)
        chroma = F.avg_pool2d(torch.cat([u, v], 1), 2)
        chroma = torch.where(F.avg_pool2d(hole, 2) > 0.9, chroma.clamp(0, 255), -1.0).permute(0, 2, 3, 1).flatten(2)
        luma = F.pad(torch.where(hole > 0, luma, -1.0)[:, 0], (0, 1), value=-1)
        chroma = F.pad(chroma, (0, luma.shape[2] - chroma.shape[2], 0, 1), value=-1)
        samples = torch.cat([luma, chroma], 1).round().index_select(2, columns).index_select(1, rows)
        return (torch.where(samples < 0, image.float(), samples).to(torch.uint8),)
