"""The config of the landmark predictor."""

from pydantic import PositiveInt

from inpaintrt_train.layers.mobile import TrunkConfig


class LandmarksConfig(TrunkConfig):
    size: PositiveInt
    hidden: PositiveInt
