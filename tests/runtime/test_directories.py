import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from inpaintrt import InputError, samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.io.encode import write_photo
from inpaintrt.io.files import open_atomic_path, write_atomically
from inpaintrt.io.pairing import get_single_match, plan_fills
from inpaintrt.io.photo import Photo
from tests.helpers import (
    assert_cli_error,
    assert_cli_success,
    assert_filled,
    limit_file_size,
    make_box_mask,
    make_cli_command,
    run_cli,
)
from tests.runtime.shared_models import reuse_open_models  # noqa: F401


@pytest.fixture
def write_images(tmp_path, photo, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_all(*names):
        for name in names:
            write_photo(Photo(make_box_mask(photo) if "mask" in name else photo), tmp_path / name)

    return write_all


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def test_directories_are_mirrored_and_a_bad_file_is_skipped(tmp_path, write_images, photo):
    write_images("in/a.png", "in/a.jpg", "in/sub/b.png", "in/.hidden.png", "in/lonely.png")
    write_images("masks/a.png", "masks/sub/b_mask.png", "masks/bad.png")
    (tmp_path / "in/notes.txt").write_text("not a photo")
    (tmp_path / "in/bad.png").write_text("not a photo")
    outcome = run_cli("fill", "in", "masks", "-o", "out")
    assert outcome.code == 2
    assert "bad.png is not" in outcome.err and "lonely.png has no mask" in outcome.err and "2 of 5" in outcome.err
    assert list_files(tmp_path / "out") == ["a.jpg", "a.png", "sub/b.png"]
    assert_filled(read_rgb(tmp_path / "out/sub/b.png"), photo, make_box_mask(photo))


def test_one_mask_serves_all_and_finished_files_can_be_skipped(tmp_path, write_images, photo):
    write_images("in/a.png", "in/b.png", "in/mask.png", "in/out/a.png")
    assert_cli_success("fill", "in", "in/mask.png", "-o", "in/out", "--skip-existing")
    assert list_files(tmp_path / "in/out") == ["a.png", "b.png"]
    assert np.array_equal(read_rgb(tmp_path / "in/out/a.png"), photo)


def test_masks_beside_their_photos(tmp_path, write_images):
    write_images("in/a.png", "in/a_mask.png")
    assert_cli_success("fill", "in", "in", "-o", "out")
    assert list_files(tmp_path / "out") == ["a.png"]


def test_an_input_is_overwritten_only_when_it_is_named(tmp_path, write_images, photo):
    write_images("in/a.png", "masks/a.png")
    assert_cli_error("overwrite", "fill", "in/a.png", "masks/a.png", "-o", "in")
    assert_cli_error("overwrite", "fill", "in", "masks", "-o", "masks")
    assert_cli_success("fill", "in/a.png", "masks/a.png", "-o", "in/a.png")
    assert_filled(read_rgb(tmp_path / "in/a.png"), photo, make_box_mask(photo))


def test_two_inputs_never_write_one_output(tmp_path, write_images):
    write_images("in/a.png", "in/b.png", "mask.png", "out/a.png")
    (tmp_path / "out/b.png").symlink_to("a.png")
    assert_cli_error("both be written", "fill", "in", "mask.png", "-o", "out")


def test_every_suffix_and_linked_directory_is_filled(tmp_path, write_images):
    write_images("in/a.jfif", "in/b.HIF", "elsewhere/c.png", "mask.png")
    (tmp_path / "in/linked").symlink_to("../elsewhere")
    (tmp_path / "elsewhere/cycle").symlink_to("../in")
    (tmp_path / "in/raw.dng").touch()
    assert (
        "skipped 1 file without a supported image suffix: .dng"
        in assert_cli_success("fill", "in", "mask.png", "-o", "out").err
    )
    assert list_files(tmp_path / "out") == ["a.jfif", "b.HIF", "linked/c.png"]


def test_unreadable_directory_is_reported_after_the_rest_is_filled(tmp_path, write_images, monkeypatch):
    write_images("in/a.png", "in/locked/b.png", "mask.png")
    scandir = os.scandir

    def scan_unless_locked(path):  # permission bits do not bind root
        if Path(path).name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_unless_locked)
    outcome = run_cli("fill", "in", "mask.png", "-o", "out")
    assert outcome.code == 2 and "in/locked: Permission denied" in outcome.err
    assert list_files(tmp_path / "out") == ["a.png"]


def test_skip_existing_is_rejected_in_place(write_images):
    write_images("in/a.png", "mask.png")
    assert_cli_error("drop --skip-existing", "fill", "in", "mask.png", "-o", "in", "--skip-existing")


def test_read_only_output_is_kept(tmp_path, write_images, photo):
    write_images("a.png", "out.png", "mask.png")
    (tmp_path / "out.png").chmod(0o444)
    assert_cli_error("out.png is read-only", "fill", "a.png", "mask.png", "-o", "out.png")
    assert np.array_equal(read_rgb(tmp_path / "out.png"), photo)


def test_a_replaced_output_keeps_its_permissions(tmp_path, write_images):
    write_images("a.png", "mask.png")
    (tmp_path / "a.png").chmod(0o600)
    assert_cli_success("fill", "a.png", "mask.png", "-o", "a.png")
    assert (tmp_path / "a.png").stat().st_mode & 0o777 == 0o600


def test_next_run_removes_the_temporary_file_of_a_killed_run_only(tmp_path, write_images):
    write_images("a.png", "mask.png")
    with open_atomic_path(tmp_path / "out/live.png") as live_path:
        live_path.touch()
        code = (
            "import os, pathlib; from inpaintrt.io.files import open_atomic_path\n"
            "with open_atomic_path(pathlib.Path('out/a.png')) as path: path.touch(); os.kill(os.getpid(), 9)"
        )
        assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
        assert len(list_files(tmp_path / "out")) == 2
        command = make_cli_command("fill", "a.png", "mask.png", "-o", "out/a.png", "--model", "scene-edge")
        subprocess.run(command, check=True)
        assert list_files(tmp_path / "out") == [live_path.name, "a.png"]


def test_failed_write_keeps_the_old_file(tmp_path):
    write_atomically(path := tmp_path / "a.png", b"old")
    with pytest.raises(OSError, match="disk full"), open_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(b"half")
        raise OSError("disk full")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_one_erased_copy_marks_the_same_region_in_every_photo(tmp_path, write_images, photo):
    write_images("in/a.png")
    mask, other = make_box_mask(photo), 255 - photo[::-1]
    write_photo(Photo(other), tmp_path / "in/b.png")
    write_photo(Photo(np.dstack([photo, ~mask])), tmp_path / "erased.png")
    assert_cli_success("fill", "in", "erased.png", "-o", "out")
    assert_filled(read_rgb(tmp_path / "out/a.png"), photo, mask)
    assert_filled(read_rgb(tmp_path / "out/b.png"), other, mask)


def test_references_pair_by_stem(tmp_path, face):
    photo, mask, reference = map(read_rgb, (*samples.FACE, samples.FACE_REFERENCE))
    images = {"in/a": photo, "in/b": photo, "in/c": photo, "who/a": reference, "who/b_reference": reference[:, ::-1]}
    for name, pixels in images.items():
        write_photo(Photo(pixels), tmp_path / f"{name}.png")
    options = "-o", tmp_path / "out", "--reference", tmp_path / "who", "--backend", "cpu"
    assert "c.png has no reference" in run_cli("fill", tmp_path / "in", samples.FACE[1], *options).err
    assert np.array_equal(read_rgb(tmp_path / "out/a.png"), face(photo, mask, reference))
    assert np.array_equal(read_rgb(tmp_path / "out/b.png"), face(photo, mask, reference[:, ::-1]))


@pytest.mark.parametrize(
    ("photos", "references", "cause"),
    [
        ("in", "in", "in/sub/a.png is the photo itself, so name one in/sub/a_reference.png"),
        ("in", "flat", "flat/a.png is in another subdirectory than the photo, so move it to flat/sub"),
        ("in/sub/a.png", "other", "name one other/a_reference.png, or pass one file instead of other"),
    ],
)
def test_unpaired_reference_error_names_the_cause(write_images, photos, references, cause):
    write_images("in/sub/a.png", "flat/a.png", "other/b.png", "mask.png")
    (job,) = plan_fills(Path(photos), Path("mask.png"), Path("out.png"), Path(references)).jobs
    with pytest.raises(InputError, match=f"in/sub/a.png has no reference: {cause}"):
        get_single_match(job.image, job.references)


def test_face_model_needs_no_reference(tmp_path):
    assert_cli_success("fill", *samples.FACE, "-o", tmp_path / "out.png", "--model", "face")
    photo, mask = map(read_rgb, samples.FACE)
    assert_filled(read_rgb(tmp_path / "out.png"), photo, mask[..., 0])


def test_full_disk_error_names_the_output(tmp_path):
    with limit_file_size(10), pytest.raises(OSError, match=r"too large.*a\.png"):
        write_atomically(tmp_path / "a.png", bytes(100))
    assert not list_files(tmp_path)
