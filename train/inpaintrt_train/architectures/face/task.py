"""The losses of the face architectures."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE
from inpaintrt_train.architectures.face.network import FaceNetwork
from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.data.dataset import Batch
from inpaintrt_train.layers.discriminators import PatchDiscriminator
from inpaintrt_train.layers.topology import normalize_landmarks
from inpaintrt_train.losses.lpips import compute_lpips
from inpaintrt_train.losses.pixel import compute_log_error
from inpaintrt_train.losses.vgg import compute_feature_distance, load_vgg, pool_stages
from inpaintrt_train.network import Reference, composite, from_uint8
from inpaintrt_train.projected_gan_task import ProjectedGanTask
from inpaintrt_train.task import Losses, Task, unpack_batch


def _compute_least_squares(logits: Tensor, label: float) -> Tensor:
    return (logits - label).square().mean()


def compute_eye_error(prediction: Tensor, target: Tensor, landmarks: Tensor) -> Tensor:
    """The error around the irises, mostly in chroma. They are too small to affect the mean over a face."""
    size = prediction.shape[-1]
    centers = torch.stack([landmarks[:, eye].mean(1) for eye in (LEFT_EYE, RIGHT_EYE)], 1)  # [N, eye, (x, y)]
    distances = torch.arange(size, device=prediction.device) - centers[..., None]
    gaussians = (-0.5 * (distances / (size / 40)).square()).softmax(-1)
    weights = (gaussians[:, :, 1, :, None] * gaussians[:, :, 0, None]).mean(1, keepdim=True)
    error = prediction - target
    return (weights * (error.abs() + 3 * (error - error.mean(1, keepdim=True)).abs())).sum((2, 3)).mean()


class FaceTask(Task):
    network: FaceNetwork

    def encode_batch(self, network: FaceNetwork, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Reference]:
        """Return the arguments of `network`."""
        size = self.config.size
        reference = network.encode(
            from_uint8(batch["reference"]), normalize_landmarks(batch["reference_landmarks"], size)
        )
        return *unpack_batch(batch), normalize_landmarks(batch["landmarks"], size), reference

    def render_previews(self, network: FaceNetwork, batch: Batch) -> list[Tensor]:
        target, known, landmarks, reference = self.encode_batch(network, batch)
        prediction = composite(target, network(target, known, landmarks, reference)[0], known)
        return [reference.image, torch.maximum(target * known, 2 * network.topology(landmarks) - 1), prediction, target]


class ProjectedFaceTask(FaceTask, ProjectedGanTask):
    def generate(self, inputs: Batch) -> Tensor:
        return self.network(*self.encode_batch(self.network, inputs))[0]

    def compute_pixel_losses(self, prediction: Tensor, target: Tensor, inputs: Any) -> dict[str, Tensor]:
        eye_error = compute_eye_error(prediction, target, inputs["landmarks"])
        return super().compute_pixel_losses(prediction, target, inputs) | {"eyes": eye_error}


class DoublePipelineTask(FaceTask):
    """The paper's completion and reconstruction pipelines (eq. 16-23), with LPIPS, the log error and the eye error."""

    def __init__(self, network: FaceNetwork, config: TrainingConfig) -> None:
        super().__init__(network, config)
        self.discriminators["completion"] = PatchDiscriminator(4, config.discriminator_width)  # D1
        self.discriminators["reconstruction"] = PatchDiscriminator(4, config.discriminator_width)  # D2

    def forward(self, batch: Batch, with_feature_losses: bool) -> Losses:
        target, known, landmarks, reference = self.encode_batch(self.network, batch)
        # The reconstruction pipeline completes the reference from itself. Both pipelines run as one batch.
        count = max(1, round(len(target) * self.config.reconstruction_fraction))
        source = Reference(*(x[:count] for x in reference))
        images, masks = torch.cat([target, source.image]), torch.cat([known, known[:count]])
        references = Reference(*(torch.cat(pair) for pair in zip(reference, source, strict=True)))
        output = self.network(images, masks, torch.cat([landmarks, source.landmarks]), references)[0]
        prediction, reconstruction = self.network.get_supervised_image(output, images, masks).split(
            [len(target), count]
        )

        discount = batch["discount"].clamp(min=self.config.min_discount)
        losses = {
            "discounted": (discount * (prediction - target).abs()).mean(),
            "reconstruction": F.l1_loss(reconstruction, source.image),
            "log_error": compute_log_error(prediction, target),
        }
        if self.uses_loss("eyes"):
            losses["eyes"] = compute_eye_error(prediction, target, batch["landmarks"])
        if not with_feature_losses:
            return Losses(losses, {})
        completion = self.slice_feature_batch(prediction, target, landmarks)
        feature_losses = self._compute_feature_losses(*completion, reconstruction, source)
        return Losses(losses | feature_losses.generator, feature_losses.discriminator)

    @torch.compiler.disable
    def _compute_feature_losses(
        self, prediction: Tensor, target: Tensor, landmarks: Tensor, reconstruction: Tensor, source: Reference
    ) -> Losses:
        generator, discriminator = losses = Losses({}, {})
        if self.uses_loss("perceptual"):
            vgg = load_vgg(self.config.backbone, prediction.device)
            pooled = (pool_stages(vgg(image, 3)) for image in (reconstruction, source.image))
            generator["perceptual"] = compute_feature_distance(*pooled)
        if self.uses_loss("lpips"):
            generator["lpips"] = compute_lpips(prediction, target).mean()
        if self.uses_loss("adversarial", "matching"):
            topology = {
                "completion": self.network.topology(landmarks),
                "reconstruction": self.network.topology(source.landmarks),
            }

            def discriminate(pipeline: str, image: Tensor) -> list[Tensor]:
                return self.discriminators[pipeline](torch.cat([topology[pipeline], image], 1))

            *source_features, source_logits = discriminate("reconstruction", source.image)
            with self.freeze_discriminators():
                generator["adversarial"] = _compute_least_squares(discriminate("completion", prediction)[-1], 1)
                features = discriminate("reconstruction", reconstruction)[:-1]
                generator["matching"] = compute_feature_distance(features, source_features)
            discriminator["discriminator"] = (
                _compute_least_squares(discriminate("completion", target)[-1], 1)
                + _compute_least_squares(discriminate("completion", prediction.detach())[-1], 0)
                + _compute_least_squares(source_logits, 1)
                + _compute_least_squares(discriminate("reconstruction", reconstruction.detach())[-1], 0)
            ) / 2
        return losses
