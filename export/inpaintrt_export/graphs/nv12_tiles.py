"""The stages of a frame graph that reads its tiles from NV12 frames, and pastes them back, with no RGB frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from inpaintrt.artifacts.stages import BLOCK_SIZE
from inpaintrt_export.graphs.nv12 import convert_to_rgb, convert_to_yuv
from inpaintrt_export.graphs.operators import move_axis_last, resize, to_hole, to_pixels
from inpaintrt_export.graphs.sampling import average_known
from inpaintrt_export.graphs.upscale import index_pixels, list_positions, sample_block_centers


class SampleNv12Stage(nn.Module):
    """As `SampleStage`. `luma` is the frames' first plane, from which `UpscaleStage` copies detail."""

    outputs = ("tile", "tile_mask", "luma")

    def forward(self, image: Tensor, mask: Tensor, rows: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        frames, (height, width) = image.float(), mask.shape[1:3]

        def read_samples(table: Tensor, y: Tensor, x: Tensor) -> Tensor:
            return F.embedding((y.int() * width)[..., None] + x.int()[:, :, None], table.reshape(-1, 1))

        owners = ((rows + 0.5) / height).floor()
        tops, y, even_columns = owners * frames.shape[1], rows - owners * height, (columns / 2).floor() * 2
        chroma = (read_samples(frames, tops + height + (y / 2).floor(), even_columns + x) for x in (0, 1))
        samples = torch.cat([read_samples(frames, tops + y, columns), *chroma], 4)
        tile, tile_mask = average_known(samples, read_samples(mask.float() < 0.5, rows, columns).float(), rows)
        luma = F.pad(frames, (0, 0, 0, height - frames.shape[1]))[..., None]
        return convert_to_rgb(*tile.unbind(3)), tile_mask, luma.to(torch.uint8)


class ToUyvStage(nn.Module):
    """Puts luma in the middle channel, whose detail `UpscaleStage` matches."""

    outputs = ("tile",)

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        y, u, v = convert_to_yuv(rgb)
        return (to_pixels(torch.cat([u, y, v], 1)),)


class PasteNv12Stage(nn.Module):
    """As `PasteStage`, with luma from `pixels` and chroma from `smooth`. A chroma sample of a known pixel stays."""

    outputs = ("output",)

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        tile: Tensor,
        maps: Tensor,
        labels: Tensor,
        blocks: Tensor,
        pixels: Tensor,
        smooth: Tensor,
    ) -> tuple[Tensor, ...]:
        frames, known, (height, width) = image.float(), 1 - to_hole(mask), mask.shape[1:3]
        u, y, v = sample_block_centers(tile, maps, labels, height, width)[:, :, None].unbind()
        shared = F.max_pool2d(known, 2)

        def stack_planes(luma: Tensor, chroma: Tensor) -> Tensor:
            return torch.cat([luma.flatten(1), move_axis_last(chroma, 1).flatten(1)], 1).flatten()

        is_known = stack_planes(known, torch.cat([shared, shared], 1)) > 0
        soft = stack_planes(resize(y, (height, width)), resize(torch.cat([u, v], 1), shared.shape[2:])).round()
        filled = torch.where(is_known, frames.flatten(), soft)

        # Chroma is read at odd positions, so that those which are clamped to the frame's edge write equal values.
        corners, _, owners = blocks[..., None].split([2, 1, 1], 1)
        columns, rows = (positions := list_positions(corners, mask.float()))[..., 1::2].chunk(2, 1)
        v_indices = index_pixels(torch.cat([columns, (rows - 1) / 2 + height], 1), owners, frames).flatten()
        indices = torch.cat([index_pixels(positions, owners, frames).flatten(), v_indices - 1, v_indices])
        chroma = smooth.float().reshape(-1, BLOCK_SIZE, BLOCK_SIZE, 3)[:, 1::2, 1::2]
        samples = torch.cat([x.flatten() for x in (pixels.float()[..., 1], chroma[..., 0], chroma[..., 2])])
        samples = torch.where(is_known.index_select(0, indices), filled.index_select(0, indices), samples)
        return (filled.index_put((indices.long(),), samples).reshape(frames.shape).to(torch.uint8),)
