"""The implementation of `inpaintrt.pipelines.selection.network.SelectionNetwork`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from inpaintrt.arrays import Array
from inpaintrt_selection.loading import load_model
from inpaintrt_selection.preprocessing import normalize_image
from inpaintrt_selection.tracking import SamTracker


class SamNetwork:
    """One set of weights serves photos and video. `device` defaults to CUDA where PyTorch has it."""

    def __init__(self, device: str | None) -> None:
        self.model = load_model()
        torch.nn.Module.to(self.model, device or ("cuda" if torch.cuda.is_available() else "cpu"))

    @torch.inference_mode()
    def encode_image(self, image: Array) -> list[Tensor]:
        return self.model.get_image_embeddings(normalize_image(image, self.model.device))

    @torch.inference_mode()
    def decode_masks(self, embedding: list[Tensor], points: Array, labels: Sequence[int]) -> tuple[Array, Array]:
        device = self.model.device
        sparse, dense = self.model.prompt_encoder(
            input_points=torch.tensor(points, dtype=torch.float32, device=device)[None, None],
            input_labels=torch.tensor(labels, device=device)[None, None],
            input_boxes=None,
            input_masks=None,
        )
        logits, scores, *_ = self.model.mask_decoder(
            image_embeddings=embedding[-1],
            image_positional_embeddings=self.model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=sparse,
            dense_prompt_embeddings=dense,
            multimask_output=True,
            high_resolution_features=embedding[:-1],
        )
        return logits[0, 0].cpu().numpy(), scores[0, 0].cpu().numpy()

    def create_tracker(self, masks: Sequence[Array]) -> SamTracker:
        return SamTracker(self.model, masks)
