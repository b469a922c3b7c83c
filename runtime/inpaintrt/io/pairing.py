"""Pairing of photos with their masks, references and outputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inpaintrt.errors import InputError
from inpaintrt.io.encode import get_output_format
from inpaintrt.io.files import FORMAT_BY_SUFFIX, find_files, has_image_suffix
from inpaintrt.io.masks import check_mask_suffix


@dataclass(frozen=True)
class Matches:
    """The masks or references that pair with one photo. Any number but one is that photo's failure."""

    paths: Sequence[Path]
    role: str
    advice: str = ""  # for when `paths` is empty


@dataclass(frozen=True)
class FillJob:
    """One photo to fill."""

    image: Path
    masks: Matches | None  # None without a mask file
    references: Matches | None  # None without a reference
    output: Path
    mask_output: Path | None = None


@dataclass
class FillPlan:
    jobs: list[FillJob] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)  # one for each unreadable directory
    skipped: list[Path] = field(default_factory=list)  # files without an image suffix


class PairedFiles:
    """The masks or references at `path`: one file for all photos, or a directory that pairs with them by stem.

    Raises:
        InputError: `path` does not exist.
    """

    def __init__(self, path: Path, role: str = "mask", on_error: Callable[[InputError], None] | None = None) -> None:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        self._path, self._role = path, role
        self._paths_by_stem: dict[str, dict[Path, list[Path]]] = defaultdict(dict)  # then by directory
        for file in filter(has_image_suffix, find_files(path, on_error) if path.is_dir() else ()):
            self._paths_by_stem[file.stem].setdefault(file.parent, []).append(file)

    def find_matches(self, image: Path, relative_path: Path) -> Matches:
        """Return the files named NAME or NAME_role, for the photo `image` at `relative_path` in its directory."""
        if not self._path.is_dir():
            return Matches([self._path], self._role)
        directory, stems = self._path / relative_path.parent, (image.stem, f"{image.stem}_{self._role}")
        siblings = [path for stem in stems for path in self._paths_by_stem[stem].get(directory, ())]
        if paths := [path for path in siblings if path.resolve() != image.resolve()]:
            return Matches(paths, self._role)
        advice = f"name one {directory / stems[1]}.png, or pass one file instead of {self._path}"
        if siblings:
            advice = f"{siblings[0]} is the photo itself, so {advice}"
        elif other := next((paths[0] for stem in stems for paths in self._paths_by_stem[stem].values()), None):
            advice = f"{other} is in another subdirectory than the photo, so move it to {directory}"
        return Matches([], self._role, advice)


def get_single_match(image: Path, matches: Matches) -> Path:
    """Return the only path of `matches`, or raise `InputError` about `image`."""
    if not matches.paths:
        raise InputError(f"{image} has no {matches.role}: {matches.advice}")
    if len(matches.paths) > 1:
        raise InputError(f"{image} has several {matches.role}s ({', '.join(map(str, matches.paths))}): keep one")
    return matches.paths[0]


def plan_fills(
    images: Path, masks: Path | None, output: Path, references: Path | None = None, saved_masks: Path | None = None
) -> FillPlan:
    """List the jobs for these paths, each of which may be a file or a directory.

    In a directory `saved_masks`, the names are NAME_mask.png, which pair with the photos again.

    Raises:
        InputError: A path is missing, or a job would overwrite another's output or an input not named as `output`.
    """
    if not images.exists():
        raise InputError(f"{images} does not exist")
    plan = FillPlan()
    mask_files = PairedFiles(masks, "mask", plan.errors.append) if masks else None
    reference_files = PairedFiles(references, "reference", plan.errors.append) if references else None

    def add_job(image: Path, relative_path: Path, output_path: Path) -> None:
        mask_matches, reference_matches = (
            files.find_matches(image, relative_path) if files else None for files in (mask_files, reference_files)
        )
        mask_output = saved_masks
        if saved_masks and (images.is_dir() or saved_masks.is_dir()):
            mask_output = saved_masks / relative_path.with_name(f"{image.stem}_mask.png")
        if mask_output:
            check_mask_suffix(mask_output)
        plan.jobs.append(FillJob(image, mask_matches, reference_matches, output_path, mask_output))

    if images.is_dir():
        for name, path in (("the output", output), ("`save_mask`", saved_masks)):
            if path and path.is_file():
                raise InputError(f"{images} is a directory, so {name} must be one too, but {path} is a file")
        paired = [("mask", masks), ("mask", saved_masks), ("reference", references)]
        for image in _find_photos(plan, images, [(role, path) for role, path in paired if path], output):
            add_job(image, image.relative_to(images), output / image.relative_to(images))
    else:
        add_job(images, Path(images.name), output / images.name if output.is_dir() else output)
        get_output_format(plan.jobs[0].output)
    _check_outputs(plan.jobs, is_in_place=output.resolve() == images.resolve())
    return plan


def _find_photos(plan: FillPlan, directory: Path, paired: list[tuple[str, Path]], output: Path) -> list[Path]:
    """List the photos without the masks, references and earlier results that may lie among them.

    `paired` holds the role and path of the masks and references.
    """
    root, files = directory.resolve(), find_files(directory, plan.errors.append)
    plan.skipped += [path for path in files if not has_image_suffix(path)]
    others = [x.resolve() for x in (output, *(path for _, path in paired)) if not root.is_relative_to(x.resolve())]
    endings = tuple(f"_{role}" for role, path in paired if path.exists() and path.samefile(root))
    photos = [
        path
        for path in filter(has_image_suffix, files)
        if not path.stem.endswith(endings) and not any(map(_resolve_parent(path).is_relative_to, others))
    ]
    if not photos:
        raise (
            plan.errors[0] if plan.errors else InputError(f"{directory} holds no photos ({' '.join(FORMAT_BY_SUFFIX)})")
        )
    return photos


def _resolve_parent(path: Path) -> Path:
    """Resolve linked directories only: a photo that is itself a link is still a photo, wherever it points."""
    return path.parent.resolve() / path.name


def _check_outputs(jobs: Sequence[FillJob], is_in_place: bool) -> None:
    paired_inputs = {path.resolve() for job in jobs for x in (job.masks, job.references) if x for path in x.paths}
    inputs = paired_inputs | {job.image.resolve() for job in jobs}
    name_by_output: dict[Path, str] = {}
    for job in jobs:
        for name, path in ((str(job.image), job.output), (f"the mask of {job.image}", job.mask_output)):
            if path and (other := name_by_output.setdefault(path.resolve(), name)) != name:
                raise InputError(f"{other} and {name} would both be written to {path}: name another output")
            if path and path.resolve() in (paired_inputs if is_in_place and path is job.output else inputs):
                raise InputError(f"the result for {job.image} would overwrite the input {path}: name another output")
