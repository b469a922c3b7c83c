"""Image operators that export with dynamic shapes to ONNX Runtime, OpenCV and TensorRT.

Planes are float32 [N,C,H,W] in grey levels. Pixels are uint8 [N,H,W,C].
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

ALIGNMENT = 8  # stages pad height and width to a multiple of this


def move_axis_last(tensor: Tensor, axis: int) -> Tensor:
    """Move `axis` to the end, as a batch of matrix transposes.

    ONNX Runtime has a fast kernel for those, and the reshapes stop it from moving elementwise operators to the
    channels-last side, where broadcasting is many times slower.
    """
    before, length, after = tensor.shape[:axis], tensor.shape[axis], tensor.shape[axis + 1 :]
    return tensor.reshape(math.prod(before), length, -1).transpose(1, 2).reshape(*before, *after, length)


def move_last_axis(tensor: Tensor, axis: int) -> Tensor:
    """The inverse of `move_axis_last`."""
    before, after, length = tensor.shape[:axis], tensor.shape[axis:-1], tensor.shape[-1]
    return tensor.reshape(math.prod(before), -1, length).transpose(1, 2).reshape(*before, length, *after)


def to_planes(pixels: Tensor) -> Tensor:
    """The cast comes first: TensorRT allows no other operator on uint8."""
    return move_last_axis(pixels.float(), 1)


def to_hole(mask: Tensor) -> Tensor:
    """1 where `mask` is non-zero, otherwise 0."""
    return mask.float().clamp(0, 1).reshape(mask.shape[0], 1, *mask.shape[1:3])


def to_pixels(planes: Tensor) -> Tensor:
    return move_axis_last(planes.clamp(0, 255).round(), 1).to(torch.uint8)


def to_luma(planes: Tensor, axis: int = 1) -> Tensor:
    red, green, blue = planes.chunk(3, axis)
    return (red + blue) * 0.25 + green * 0.5


def pad_to_alignment(planes: Tensor) -> Tensor:
    bottom, right = ((size + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT - size for size in planes.shape[2:])
    return F.pad(planes, (0, right, 0, bottom), "replicate")


def crop_like(planes: Tensor, reference: Tensor) -> Tensor:
    return F.pad(planes, (0, reference.shape[3] - planes.shape[3], 0, reference.shape[2] - planes.shape[2]))


def restore_known_pixels(image: Tensor, mask: Tensor, fill: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixels of the padded planes `fill` with those of `image` outside the hole, and without them."""
    fill = crop_like(fill, hole := to_hole(mask))
    return to_pixels(torch.where(hole > 0, fill, to_planes(image))), to_pixels(fill)


def box_blur(planes: Tensor, size: int = 3) -> Tensor:
    return F.avg_pool2d(planes, size, 1, size // 2, count_include_pad=False)


def dilate(planes: Tensor, radius: int) -> Tensor:
    size = 2 * radius + 1
    if radius <= 2:
        return F.max_pool2d(planes, size, 1, radius)
    return F.max_pool2d(F.max_pool2d(planes, (size, 1), 1, (radius, 0)), (1, size), 1, (0, radius))


def upsample(planes: Tensor, factor: int = 2) -> Tensor:
    return F.interpolate(planes, scale_factor=float(factor), mode="bilinear")


def resize(planes: Tensor, size: int | tuple[int, ...]) -> Tensor:
    return F.interpolate(planes, size, mode="bilinear")


def make_range(length: int, reference: Tensor) -> Tensor:
    return torch.arange(length, device=reference.device).float()


def make_grid(steps: Tensor) -> Tensor:
    """[2,len(steps)**2]: every (x, y) pair, row by row."""
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1)


def make_lattice(size: int) -> Tensor:
    """The centres of `size` by `size` cells, as fractions of the image's width and height."""
    return make_grid((torch.arange(size) + 0.5) / size)


def pool_to_lattice(planes: Tensor, size: int, alignment: int = ALIGNMENT) -> Tensor:
    """About the mean of each of `size` by `size` cells, so that later shapes do not depend on the image's."""
    return F.avg_pool2d(resize(F.avg_pool2d(planes, alignment), 2 * size), 2)


def get_size(planes: Tensor) -> Tensor:
    """(width, height) as float32."""
    return torch.stack([torch.scalar_tensor(planes.shape[axis], device=planes.device) for axis in (3, 2)])


def gather_pixels(planes: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Read `planes` at the integer-valued coordinates `x` and `y`, both [N,A,B], clamped to the border.

    Returns [N,A,B,C]. One Gather of whole pixels is several times faster on a CPU than GridSample.
    """
    batch_size, channel_count, height, width = planes.shape
    size = get_size(planes)
    index = torch.minimum(y.clamp(min=0), size[1] - 1) * size[0] + torch.minimum(x.clamp(min=0), size[0] - 1)
    index = index.long() + (torch.arange(batch_size, device=planes.device) * (height * width))[:, None, None]
    return F.embedding(index, planes.flatten(2).transpose(1, 2).reshape(-1, channel_count))


def _add_green(planes: Tensor, sign: int) -> Tensor:
    """Add `sign` times the second channel to the other two, in one operator."""
    channels = make_range(3, planes) - 1
    matrix = (channels[:, None] == channels).float() + sign * channels.abs()[:, None] * (1 - channels.abs())
    return F.conv2d(planes, matrix[..., None, None])


def to_tints(planes: Tensor) -> Tensor:
    """Green, between the differences of red and blue from it."""
    return _add_green(planes, -1)


def from_tints(tints: Tensor) -> Tensor:
    return _add_green(tints, 1)


def compute_gradients(plane: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along x and y, over two pixels."""
    padded = F.pad(plane, (1, 1, 1, 1), "replicate")
    return padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]


def sample_points(planes: Tensor, points: Tensor) -> Tensor:
    """Interpolate `planes` at the (x, y) `points` [N,A,B,2]. Returns [N,A,B,C], which is zero outside `planes`."""
    return move_axis_last(F.grid_sample(planes, (2 * points + 1) / get_size(planes) - 1, align_corners=False), 1)
