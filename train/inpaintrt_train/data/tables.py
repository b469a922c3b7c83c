"""The text tables that describe face photos: their identities and their landmarks."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError
from inpaintrt.io.files import FORMAT_BY_SUFFIX, has_image_suffix

_POINT_COLUMNS = [f"{axis}{point}" for point in range(68) for axis in "xy"]
# Headings in lower case without separators, the most specific first.
_FILE_HEADINGS = ("file", "filename", "filepath", "path", "imagepath", "imagename", "image", "imageid", "photo")
_PERSON_HEADINGS = (
    *("personid", "identityid", "subjectid", "person", "identity", "subject"),
    *("personname", "identityname", "fullname", "name", "label", "class", "id"),
)
_FILE_THEN_PERSON = re.compile(rf'"?(.+?(?:{"|".join(map(re.escape, FORMAT_BY_SUFFIX))}))"? +"?(.+?)"?', re.IGNORECASE)

Row = tuple[int, list[str]]  # a line number and its cells


def read_identities(path: Path, photos: Sequence[Path]) -> dict[Path, str]:
    """Return the person in each of `photos`, from rows of a file name and a person, as in CelebA's list.

    With a header, columns come in any order and others are ignored. A file's suffix is ignored too.

    Raises:
        InputError: A row is ambiguous or contradicts another, or a photo has no row.
    """
    rows = _read_identity_rows(path)
    header_index = next((index for index, (_, cells) in enumerate(rows) if _is_identity_header(cells)), None)
    if header_index is None:
        columns = (1, 0) if rows and has_image_suffix(Path(rows[0][1][-1])) else (0, 1)
        column_count = 2
    else:
        columns, column_count = _find_identity_columns(path, rows[header_index]), len(rows[header_index][1])
        rows = rows[header_index + 1 :]

    person_by_name: dict[str, str] = {}
    for line_number, cells in rows:
        if not max(columns) < len(cells) <= column_count or not all(cells[column] for column in columns):
            raise InputError(
                f"{path}, line {line_number}: expected a file name and a person, not {cells}. "
                "Further columns need a header such as file,person,split"
            )
        name, person = (cells[column] for column in columns)
        if person_by_name.setdefault(_remove_suffix(_normalize_name(name)), person) != person:
            raise InputError(f"{path}, line {line_number}: {name} is already listed for another person")
    names = _match_rows(path, photos, person_by_name, ignore_suffix=True)
    return {photo: person_by_name[name] for photo, name in names.items()}


def read_landmarks(path: Path, photos: Sequence[Path]) -> dict[Path, Array]:
    """Return the [68,2] landmarks of each of `photos`, from rows of file,x0,y0,...,x67,y67.

    Raises:
        InputError: A row is malformed or contradicts another, or a photo has no row.
    """
    lines = list(_read_lines(path))
    delimiter = next((mark for mark in "\t;" if any(line.count(mark) >= 136 for _, line in lines[:9])), ",")
    points_by_name: dict[str, Array] = {}
    columns: list[int] = []
    header_index = next((index for index, (_, line) in enumerate(lines[:9]) if re.search(r"(?i)\bx_?0\b", line)), 0)
    for line_number, line in lines[header_index:]:
        location, cells = f"{path}, line {line_number}", _split_cells(line, delimiter)
        if "x0" in (headings := _normalize_headings(cells)):
            if missing := [heading for heading in _POINT_COLUMNS if heading not in headings]:
                raise InputError(f"{location}: there is no column {missing[0]}")
            columns = [_find_column(headings, _FILE_HEADINGS) or 0, *map(headings.index, _POINT_COLUMNS)]
            continue
        name, *cells = [cells[column] if column < len(cells) else "" for column in columns] or cells
        try:
            points = np.array([cell.replace(",", ".") for cell in cells], np.float32).reshape(68, 2)
        except ValueError as error:
            raise InputError(f"{location}: expected a file name and 136 numbers (x0,y0,...,x67,y67)") from error
        if not np.isfinite(points).all() or np.ptp(points, axis=0).min() < 4:
            raise InputError(f"{location}: these are not a face's landmarks in pixels")
        if not np.array_equal(points_by_name.setdefault(_normalize_name(name), points), points):
            raise InputError(f"{location}: {name} already has other landmarks")
    return {photo: points_by_name[name] for photo, name in _match_rows(path, photos, points_by_name).items()}


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        text = path.read_text(encoding="utf-8-sig").replace("\0", "")  # fixed-width exports pad cells with NUL
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    return ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(' \t,;"'))


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Split a line into stripped cells, without the empty ones at its end."""
    cells = [" ".join(cell.split()) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells


def _normalize_headings(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def _find_column(headings: Sequence[str], candidates: Sequence[str]) -> int | None:
    return next((headings.index(candidate) for candidate in candidates if candidate in headings), None)


def _normalize_name(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix()


def _remove_suffix(name: str) -> str:
    return name.rpartition(".")[0] if has_image_suffix(Path(name)) else name


def _read_identity_rows(path: Path) -> list[Row]:
    """Split at the delimiter that most lines have, or at spaces. Without a header, a person may contain spaces."""
    lines = list(_read_lines(path))
    delimiter = next((mark for mark in "\t;," if 2 * sum(mark in line for _, line in lines) > len(lines)), " ")
    rows = [(number, _split_cells(line, delimiter)) for number, line in lines]
    if delimiter == " " and not any(_is_identity_header(cells) and len(cells) > 2 for _, cells in rows[:9]):
        for (_, line), (_, cells) in zip(lines, rows, strict=True):
            if match := _FILE_THEN_PERSON.fullmatch(line.strip()):
                cells[:] = match.groups()
    return rows


def _is_identity_header(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or any(has_image_suffix(Path(cell)) for cell in cells):
        return False
    return _find_column(_normalize_headings(cells), _FILE_HEADINGS) is not None


def _find_identity_columns(path: Path, header: Row) -> tuple[int, int]:
    line_number, headings = header[0], _normalize_headings(header[1])
    file_column = _find_column(headings, _FILE_HEADINGS) or 0
    person_column = _find_column(headings, _PERSON_HEADINGS)
    if person_column is None:
        raise InputError(f"{path}, line {line_number}: none of {header[1]} is the person's column: name it person")
    return file_column, person_column


def _match_rows(
    path: Path, photos: Sequence[Path], names: Collection[str], ignore_suffix: bool = False
) -> dict[Path, str]:
    """Return the name for each photo: the longest that ends its path. Identity lists may name another directory."""
    names_by_file_name = defaultdict(list)
    for listed_name in names if ignore_suffix else ():
        names_by_file_name[PurePosixPath(listed_name).name].append(listed_name)
    name_by_photo, photo_by_name = {}, dict[str, Path]()
    for photo in photos:
        target = photo.with_suffix("") if ignore_suffix else photo
        parts = target.absolute().parts
        endings = (Path(*parts[start:]).as_posix() for start in range(len(parts)))
        name = next((ending for ending in endings if ending in names), None)
        if name is None and len(names_by_file_name[target.name]) == 1:
            name = names_by_file_name[target.name][0]
        if name is None:
            raise InputError(f"{path} has no row for {photo}: add one, or move the photo away")
        if (other := photo_by_name.setdefault(name, photo)).parent != photo.parent:
            raise InputError(f"{path}: {name} may mean {other} or {photo}: name its directory too")
        name_by_photo[photo] = name
    return name_by_photo
