from unittest import TestCase

import cv2
import numpy as np
import pytest

from inpaintrt import Inpainter, InputError, samples
from inpaintrt.io.decode import read_rgb
from inpaintrt.pipelines.face.geometry import LEFT_EYE, RIGHT_EYE, transform_points
from tests.helpers import assert_cli_error, assert_cli_success, assert_filled, compute_psnr, make_box_mask

PHOTO, MASK = read_rgb(samples.FACE[0]), read_rgb(samples.FACE[1])[..., 0].copy()
REFERENCE = read_rgb(samples.FACE_REFERENCE)
EYES = np.array([[203.0, 101.0], [247.0, 104.0]])


def get_eye_centers(landmarks):
    return np.array([landmarks[LEFT_EYE].mean(0), landmarks[RIGHT_EYE].mean(0)])


@pytest.mark.parametrize(("scale", "degrees"), [(0.6, 0), (1, 25), (1, -20), (5, 0)])
def test_masked_eyes_are_found_and_filled_at_any_size_and_tilt(face, scene, scale, degrees):
    matrix, size = cv2.getRotationMatrix2D((224, 118), degrees, 1) * scale, (round(512 * scale),) * 2
    photo, mask = cv2.warpAffine(PHOTO, matrix, size), cv2.warpAffine(MASK, matrix, size, flags=cv2.INTER_NEAREST)
    assert np.abs(get_eye_centers(face.find_landmarks(photo, mask)) - transform_points(EYES, matrix)).max() < 5 * scale
    result, hole = face(photo, mask, REFERENCE), mask > 0
    assert_filled(result, photo, mask)
    assert compute_psnr(result[hole], photo[hole]) > compute_psnr(scene(photo, mask)[hole], photo[hole]) + 1


def test_the_hole_does_not_matter_and_a_reference_can_be_cached(face):
    painted = PHOTO | MASK[..., None]
    assert np.array_equal(face(painted, MASK, face.encode_reference(REFERENCE)), face(PHOTO, MASK, REFERENCE))


def test_masked_eyes_are_filled_without_a_reference(face, scene):
    result, hole = face(PHOTO, MASK), MASK > 0
    assert_filled(result, PHOTO, MASK)
    assert np.array_equal(face(PHOTO | MASK[..., None], MASK), result)
    assert compute_psnr(result[hole], PHOTO[hole]) > compute_psnr(scene(PHOTO, MASK)[hole], PHOTO[hole]) + 1


@pytest.mark.parametrize("gain", [(0.3, 0.7, 1.5), (0.9, 0.5, 0.2)], ids=["blue", "brown"])
@pytest.mark.parametrize("is_mouth_masked", [False, True], ids=["mirror image", "mean face"])
def test_a_masked_eye_gets_the_color_of_the_visible_eye(face, face_edge, gain, is_mouth_masked):
    photo = np.where(draw_spot(*EYES[1].astype(int))[..., None], (PHOTO * gain).clip(0, 255).astype(np.uint8), PHOTO)
    mask = draw_lower_face_mask() * is_mouth_masked
    mask[90:112, 188:218] = 255
    expected = photo[draw_spot(*EYES[1].astype(int), radius=2) > 0].mean(0)
    for model in (face, face_edge):
        center = get_eye_centers(model.find_landmarks(photo, mask))[0].round().astype(int)
        tinted, plain = (model(x, mask)[draw_spot(*center, radius=2) > 0].mean(0) for x in (photo, PHOTO))
        assert np.linalg.norm(tinted - expected) < 0.6 * np.linalg.norm(plain - expected)


def test_a_masked_eye_takes_its_detail_from_the_visible_eye(face_edge):
    photo, mask = cv2.resize(PHOTO[:256, 96:352], (512, 512)), np.zeros((512, 512), np.uint8)
    photo = cv2.add(photo, np.random.default_rng(0).normal(0, 6, photo.shape), dtype=cv2.CV_8U)  # fine skin texture
    mask[180:224, 184:244] = 255
    both_eyes_mask = mask | np.roll(mask, 90, axis=1)
    mirrored, generated = (
        cv2.Laplacian(face_edge(photo, x), cv2.CV_32F)[184:220, 188:240].std() for x in (mask, both_eyes_mask)
    )
    assert mirrored > 2 * generated


@pytest.mark.parametrize(
    "make_copy",
    [
        np.copy,
        lambda photo: cv2.imdecode(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_COLOR),
        lambda photo: cv2.resize(photo, (384, 384), interpolation=cv2.INTER_AREA),
    ],
    ids=["identical", "JPEG", "downscaled"],
)
def test_the_photo_is_ignored_as_its_own_reference(face, make_copy):
    mask = cv2.line(np.zeros_like(MASK), (195, 115), (250, 150), 255, 5)
    damaged = np.where(mask[..., None], np.uint8([0, 200, 0]), PHOTO)
    with TestCase().assertLogs("inpaintrt", "WARNING") as logs:
        assert np.array_equal(face(damaged, mask, make_copy(damaged)), face(PHOTO, mask))
    assert "`reference` is ignored" in logs.output[0]


def test_the_next_photo_of_a_burst_is_used_as_a_reference(face):
    next_photo = np.roll(PHOTO, 1, axis=1)
    guided, unguided = (compute_psnr(face(PHOTO, MASK, x)[MASK > 0], PHOTO[MASK > 0]) for x in (next_photo, None))
    assert guided > unguided + 0.5


@pytest.mark.parametrize("reference", [REFERENCE, None], ids=["reference", "no reference"])
@pytest.mark.parametrize("window", [np.s_[:, 186:], np.s_[82:, :268]], ids=["left", "top right"])
def test_a_face_at_the_border_is_filled(face, scene, window, reference):
    photo, mask = PHOTO[window], MASK[window]
    assert_filled(result := face(photo, mask, reference), photo, mask)
    error, scene_error = (np.abs(x.astype(int) - photo)[mask > 0].mean() for x in (result, scene(photo, mask)))
    assert error < scene_error


def test_an_eye_beyond_the_border_is_not_mirrored(face):
    mask = np.zeros_like(MASK)
    mask[92:115, 233:262] = 255
    gray = cv2.cvtColor(face(PHOTO[:, 211:], mask[:, 211:]), cv2.COLOR_RGB2GRAY)
    eye, cheek = gray[98:109, 29:43], gray[116:122, 29:43]
    assert eye.min() < 0.6 * cheek.mean()


def test_the_fill_takes_its_detail_from_the_reference(face):
    fills = (face(PHOTO, MASK, reference) for reference in (REFERENCE, cv2.blur(REFERENCE, (7, 7))))
    sharp, soft = (cv2.Laplacian(fill, cv2.CV_32F)[MASK > 0].std() for fill in fills)
    assert sharp > 1.5 * soft


@pytest.mark.parametrize("side", [0, 1])
def test_of_two_faces_it_takes_the_masked_one(face, side):
    mask = np.hstack([MASK * (side == 0), MASK * (side == 1)])
    assert (
        np.abs(get_eye_centers(face.find_landmarks(np.hstack([PHOTO, PHOTO]), mask)) - EYES - [512 * side, 0]).max() < 5
    )


def test_the_scene_model_fills_what_is_off_the_face(face, scene):
    off_face_mask = make_box_mask(PHOTO, 0.8, 0.1, 0.9, 0.2)
    result = face(PHOTO, MASK | off_face_mask, REFERENCE, texture=False)  # texture's sources depend on the crop
    assert compute_psnr(result[off_face_mask > 0], scene(PHOTO, off_face_mask, texture=False)[off_face_mask > 0]) > 35


@pytest.mark.parametrize("name", ["rocket", "coffee"])
def test_no_face_is_an_error(face, name):
    other = read_rgb(samples.SCENES[name][0])
    with pytest.raises(InputError, match="no face was found in the reference"):
        face(PHOTO, MASK, other)
    with pytest.raises(InputError, match="no face was found under the mask"):
        face(other, make_box_mask(other), REFERENCE)


def test_opencv_agrees_with_onnx_runtime(face):
    assert compute_psnr(*(x(PHOTO, MASK, REFERENCE)[MASK > 0] for x in (face, Inpainter("face", "opencv")))) > 45


def test_the_command_line_gives_the_fill_of_the_library(tmp_path, face):
    fill = ("fill", *samples.FACE, "-o", tmp_path / "out.png", "--backend", "cpu")
    assert_cli_success(*fill, "--model", "face")
    assert np.array_equal(read_rgb(tmp_path / "out.png"), face(PHOTO, MASK))
    assert_cli_error("face model", *fill, "--model", "scene", "--reference", samples.FACE_REFERENCE)
    assert_cli_success(*fill, "--reference", samples.FACE_REFERENCE)
    assert np.array_equal(read_rgb(tmp_path / "out.png"), face(PHOTO, MASK, REFERENCE))


def draw_lower_face_mask():
    mask = np.zeros_like(MASK)
    mask[122:182, 170:278] = 255
    return mask


def draw_spot(x, y, radius=4):
    return cv2.circle(np.zeros_like(MASK), (x, y), radius, 255, -1)


@pytest.mark.parametrize(("tone", "tolerance"), [((1, 1, 1), 0), ((1, 0.87, 0.68), 2)], ids=["gray", "sepia"])
@pytest.mark.parametrize("reference", [REFERENCE, None], ids=["reference", "no reference"])
def test_monochrome_portrait_gets_a_monochrome_fill(face, tone, tolerance, reference):
    photo = np.rint(cv2.cvtColor(PHOTO, cv2.COLOR_RGB2GRAY)[..., None] * tone).astype(np.uint8)
    mask = cv2.circle(np.zeros_like(MASK), (223, 145), 22, 255, -1)
    assert_filled(result := face(photo, mask, reference), photo, mask)
    fill = result[mask > 0].astype(int)
    assert np.abs(fill - fill[:, :1] * tone).max() <= tolerance


@pytest.mark.parametrize("background_color", [(170, 50, 190), (40, 70, 200)])
def test_the_reference_background_does_not_tint_the_jaw(face, background_color):
    landmarks = face.find_landmarks(PHOTO, MASK * 0)
    head = cv2.convexHull(np.rint(np.vstack([landmarks, landmarks[17:27] - [0, 40]])).astype(np.int32))
    on_head = cv2.fillConvexPoly(np.zeros_like(MASK), head, 1)[..., None]
    mask = draw_lower_face_mask()
    gray = cv2.cvtColor(np.uint8([[background_color]]), cv2.COLOR_RGB2GRAY).item()
    fills = [
        face(PHOTO, mask, np.where(on_head, PHOTO, np.uint8(color)), texture=False)
        for color in (background_color, gray)
    ]
    tinted, neutral = (cv2.cvtColor(fill, cv2.COLOR_RGB2YCrCb)[mask > 0, 1:].astype(int) for fill in fills)
    assert np.percentile(np.abs(tinted - neutral), 99) <= 3


def test_fringe_of_a_tight_mask_does_not_tint_the_face(face):
    mask = cv2.circle(np.zeros_like(MASK), (223, 145), 18, 255, -1)
    covered = np.where(cv2.dilate(mask, np.ones((3, 3), np.uint8))[..., None], np.uint8([60, 120, 230]), PHOTO)
    result, expected = (face(photo, mask, REFERENCE)[mask > 0].mean(0) for photo in (covered, PHOTO))
    assert np.abs(result - expected).max() < 10


@pytest.mark.parametrize("spot", [(225, 78), (225, 66), (200, 68), (230, 45)])
def test_spot_on_the_forehead_is_filled(face, spot):
    mask = draw_spot(*spot)
    assert np.abs(get_eye_centers(face.find_landmarks(PHOTO, mask)) - EYES).max() < 5
    assert compute_psnr(face(PHOTO, mask, REFERENCE)[mask > 0], PHOTO[mask > 0]) > 20


def test_hole_far_from_the_head_is_an_error(face):
    with pytest.raises(InputError, match="no face was found under the mask"):
        face(PHOTO, draw_spot(100, 400), REFERENCE)


@pytest.mark.parametrize(
    "photo", [PHOTO[..., 1], np.dstack([PHOTO, MASK | 255]), PHOTO * np.uint16(257)], ids=["gray", "RGBA", "16-bit"]
)
def test_every_layout_is_filled(face, photo):
    for reference in (REFERENCE, None):
        assert_filled(face(photo, MASK, reference), photo, MASK)


@pytest.mark.parametrize("window", [np.s_[116:190, 160:290], np.s_[70:185, 226:290]], ids=["lower half", "side half"])
def test_landmarks_stay_in_position_under_a_large_hole(face, window):
    mask = np.zeros_like(MASK)
    mask[window] = 255
    error = face.find_landmarks(PHOTO, mask) - face.find_landmarks(PHOTO, 0 * mask)
    assert np.linalg.norm(error, axis=1).mean() < 4
