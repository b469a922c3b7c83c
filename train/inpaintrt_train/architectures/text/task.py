"""Text segmentation: cross-entropy on each pixel, and the overlap of each sample's masks."""

from torch import Tensor
from torch.nn import functional as F

from inpaintrt_train.architectures.text.network import TextNetwork
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.task import Losses, Task, unpack_batch

_SMOOTHING = 200  # pixels, which sets the cost of marks in a sample without text


class TextTask(Task):
    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        image, known = unpack_batch(batch)
        logits, target = self.network(image), 1 - known
        probability = logits.sigmoid()
        overlap, total = (x.sum((1, 2, 3)) + _SMOOTHING for x in (2 * probability * target, probability + target))
        dice = 1 - (overlap / total).mean()  # so that thin strokes count as much as a box
        return Losses({"cross_entropy": F.binary_cross_entropy_with_logits(logits, target), "dice": dice}, {})

    def render_previews(self, network: TextNetwork, batch: Batch) -> list[Tensor]:
        image, known = unpack_batch(batch)
        return [image, *((2 * x - 1).expand_as(image) for x in (1 - known, network(image).sigmoid()))]
