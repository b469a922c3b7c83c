"""Streaming object tracking with SAM 2.1's memory attention."""

from collections.abc import Sequence

import torch
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from inpaintrt.arrays import Array
from inpaintrt_selection.preprocessing import normalize_image


class SamTracker:
    """Tracks the objects that the boolean `masks` mark on the first frame. Its memory use is bounded."""

    def __init__(self, model: Sam2VideoModel, masks: Sequence[Array]) -> None:
        self._model, self._frame_index = model, 0
        self.session = Sam2VideoInferenceSession(
            inference_device=model.device, inference_state_device=model.device, dtype=model.dtype
        )
        for object_id, mask in enumerate(masks):
            self.session.add_mask_inputs(self.session.obj_id_to_idx(object_id), 0, torch.tensor(mask)[None, None])
            self.session.obj_with_new_inputs.append(object_id)

    def __call__(self, frame: Array) -> Array:
        pixels = normalize_image(frame, self._model.device)
        logits = self._model(self.session, frame_idx=self._frame_index, frame=pixels).pred_masks
        self._frame_index += 1
        self._discard_expired_state()
        return logits[:, 0].cpu().numpy()

    def discard_match(self, object_index: int) -> None:
        self.session.output_dict_per_obj[object_index]["non_cond_frame_outputs"].pop(self._frame_index - 1, None)

    def _discard_expired_state(self) -> None:
        """The session keeps every frame and output, but reads only the first frame's output and the latest ones."""
        config = self._model.config
        expired_index = self._frame_index - max(config.num_maskmem, config.max_object_pointers_in_encoder)
        self.session.processed_frames = None
        for object_index, outputs in self.session.output_dict_per_obj.items():
            outputs["non_cond_frame_outputs"].pop(expired_index, None)
            self.session.frames_tracked_per_obj[object_index].pop(expired_index, None)
