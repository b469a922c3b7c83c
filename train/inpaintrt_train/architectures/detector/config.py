"""The config of the face detector."""

from inpaintrt_train.layers.mobile import TrunkConfig

CELL = 8
ANCHOR_SIDE = 56.0  # of a face's frame, in pixels; the network learns 0.55 to 1.8 times this


class DetectorConfig(TrunkConfig):
    @property
    def stride(self) -> int:
        return 2 * CELL
