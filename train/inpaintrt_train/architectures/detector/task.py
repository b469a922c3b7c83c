"""Face detection: a focal loss on each cell, and regression of the face's frame at the cells near one."""

from torch import Tensor
from torch.nn import functional as F

from inpaintrt_train.architectures.detector.config import CELL
from inpaintrt_train.architectures.detector.network import DetectorNetwork
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.layers.blocks import upsample_bilinear
from inpaintrt_train.task import Losses, Task, unpack_batch


class DetectorTask(Task):
    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        prediction, target = self.network(*unpack_batch(batch)), batch["cells"]
        logit, present = prediction[:, 0], target[:, 0]
        focal = F.binary_cross_entropy_with_logits(logit, present, reduction="none") * (logit.sigmoid() - present).abs()
        errors = (prediction[:, 1:] - target[:, 1:]).abs()
        frame = 0.2 * (errors[:, 0] + errors[:, 1]) + errors[:, 2] + errors[:, 3]
        count = present.sum().clamp(min=1)
        return Losses(
            {"presence": (focal * batch["valid"]).sum() / count, "frame": (frame * present).sum() / count}, {}
        )

    def render_previews(self, network: DetectorNetwork, batch: Batch) -> list[Tensor]:
        image, known = unpack_batch(batch)
        heatmap = upsample_bilinear(network(image, known)[:, :1].sigmoid(), CELL)
        return [image * known, (2 * heatmap - 1).expand_as(image)]
