import json

import cv2
import numpy as np

from inpaintrt import samples
from inpaintrt.io.decode import Photo, read_rgb
from inpaintrt.io.encode import write_photo
from inpaintrt_train.architectures.face.dataset import tint_irises
from inpaintrt_train.evaluation import distribution, scenes
from tests.helpers import assert_cli_success


def test_eval_scene_scores_the_model_above_telea_for_each_hole_ratio(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "SIZE", 128)
    for name, (path, _) in samples.SCENES.items():
        write_photo(Photo(read_rgb(path)), tmp_path / "photos" / f"{name}.png")
    rows = json.loads(
        assert_cli_success(
            "eval", "scene", "--data", tmp_path / "photos", "--sheet", tmp_path / "sheet.png", "--json", "--no-fid"
        ).out
    )["rows"]
    assert [row["hole"] for row in rows[::3]] == ["0-20%", "20-40%", "40-60%"]
    assert sum(row["psnr"] for row in rows[1::3]) > sum(row["psnr"] for row in rows[::3])
    assert sum(row["lpips"] for row in rows[2::3]) < sum(row["lpips"] for row in rows[::3])
    assert read_rgb(tmp_path / "sheet.png").shape[1] > 5 * 128


def evaluate_faces(people, tmp_path, *options):
    return json.loads(
        assert_cli_success(
            "eval", "face-edge", "--data", people, "--sheet", tmp_path / "sheet.png", "--json", *options
        ).out
    )


def test_eval_face_counts_no_win_for_identical_people(people, tmp_path):
    report = evaluate_faces(people, tmp_path, "--no-fid")
    telea, matched, mismatched, unguided = report["rows"]
    assert matched["photos"] == 4 and matched["lpips"] < 0.7 * telea["lpips"]
    assert unguided["method"] == "no reference" and matched["lpips"] < unguided["lpips"] < telea["lpips"]
    assert report["right_reference_wins"] == 0
    assert matched["psnr"] == mismatched["psnr"]


def test_eval_face_scores_single_photos_without_a_reference(people, tmp_path, monkeypatch):
    monkeypatch.setattr(distribution, "_INCEPTION_SIZE", 75)
    report = evaluate_faces(people / "a", tmp_path, "--max-lpips", 1)
    assert [(row["method"], row["photos"]) for row in report["overall"]] == [("telea", 2), ("no reference", 2)]
    assert report["overall"][1]["fid"] > 0 and not report["failures"]


def test_eval_face_scores_the_matched_reference_above_a_mismatched_one(face, people, tmp_path):
    for path in (people / "b").iterdir():  # person b gets dark irises and a moustache
        photo = read_rgb(path)
        landmarks = face.find_landmarks(photo, photo * 0)
        photo = tint_irises(photo, landmarks, np.full(3, 0.3))
        cv2.fillPoly(photo, [landmarks[[48, 31, 33, 35, 54, 51]].astype(np.int32)], (50, 35, 25))
        write_photo(Photo(photo), path)
    report = evaluate_faces(people, tmp_path, "--no-fid")
    _, matched, mismatched, _ = report["rows"]
    assert report["right_reference_wins"] == 1
    assert matched["lpips"] < mismatched["lpips"] and matched["psnr"] > mismatched["psnr"]
