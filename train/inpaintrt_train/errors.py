"""Error types of the trainer."""

from inpaintrt.errors import InputError


class TrainingDivergedError(InputError):
    """A loss or a parameter became non-finite. The last saved checkpoint is intact."""
