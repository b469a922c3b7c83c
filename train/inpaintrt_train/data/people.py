"""Face photos grouped by person."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from inpaintrt.io.files import find_images
from inpaintrt_train.data.tables import read_identities

People = dict[str, list[Path]]


def find_people(directories: Sequence[Path], identities: Path | None = None) -> People:
    """Group the photos under `directories` by the identity list, or else by subdirectory, with each loose photo alone.

    Raises:
        InputError: A directory holds no images, or `identities` is malformed or lacks a photo.
    """
    directory_by_photo = {photo: directory for directory in directories for photo in find_images(directory)}
    person_by_photo = read_identities(identities, list(directory_by_photo)) if identities else {}
    # Directories of one name, such as a/train and b/train, hold different people.
    name_counts = Counter(directory.name for directory in set(directories))
    people: People = defaultdict(list)
    for photo, directory in directory_by_photo.items():
        prefix = directory.name if name_counts[directory.name] == 1 else directory.as_posix()
        people[person_by_photo.get(photo) or f"{prefix}/{photo.relative_to(directory).parts[0]}"].append(photo)
    return dict(people)


def split_people(people: People, validation_fraction: float) -> tuple[People, People]:
    """Return the training and validation people. A person's split depends only on their name."""
    validation = {
        name: photos
        for name, photos in people.items()
        if hashlib.sha256(name.encode()).digest()[0] < 256 * validation_fraction
    }
    if len(validation) == len(people):
        return people, {}
    return {name: photos for name, photos in people.items() if name not in validation}, validation
