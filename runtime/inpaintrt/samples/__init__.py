"""Sample photos and masks. CREDITS.md gives their sources."""

from pathlib import Path

DIRECTORY = Path(__file__).parent
SCENES = {name: (DIRECTORY / f"{name}.jpg", DIRECTORY / f"{name}_mask.png") for name in ("rocket", "coffee", "cat")}
FACE = DIRECTORY / "astronaut.jpg", DIRECTORY / "astronaut_mask.png"
FACE_REFERENCE = DIRECTORY / "astronaut_reference.jpg"
OCCLUDED_FACE = DIRECTORY / "astronaut_occluded.jpg", FACE[1]
