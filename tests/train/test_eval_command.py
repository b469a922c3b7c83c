"""Several models, FID, KID and limits in `eval`."""

import itertools
import json
import shutil

import numpy as np
import pytest
import scipy.linalg

from inpaintrt import InputError
from inpaintrt_train.checkpoint import find_checkpoint
from inpaintrt_train.evaluation import distribution, scenes
from inpaintrt_train.evaluation.distribution import compute_fid, compute_kid
from inpaintrt_train.evaluation.limits import check_limits
from inpaintrt_train.evaluation.tables import print_reports
from tests.helpers import assert_cli_error, assert_cli_success, run_cli


def make_features(count, dimension):
    rng = np.random.default_rng(0)
    target = rng.normal(size=(count, dimension)) @ rng.normal(size=(dimension, dimension)) / dimension**0.5
    return 0.7 * target + rng.normal(0.3, 0.5, target.shape), target


@pytest.mark.parametrize("count", [5, 200])
def test_fid_matches_the_matrix_square_root(count):
    prediction, target = make_features(count, 16)
    a, b = np.cov(prediction.T), np.cov(target.T)
    root_trace = np.sqrt(scipy.linalg.eigvals(a @ b)).real.sum()
    expected = np.square(prediction.mean(0) - target.mean(0)).sum() + np.trace(a + b) - 2 * root_trace
    assert compute_fid(prediction, target) == pytest.approx(expected, rel=1e-6)
    assert compute_fid(target, target) == pytest.approx(0, abs=1e-9)


def test_kid_is_the_mean_of_the_standard_estimate_over_disjoint_photos(monkeypatch):
    prediction, target = make_features(6, 16)

    def compute_kernel(x, y):
        return (x @ y / 16 + 1) ** 3

    estimates = []
    for order in itertools.permutations(range(6), 4):
        x, y = prediction[list(order[:2])], target[list(order[2:])]
        cross = np.mean([compute_kernel(*pair) for pair in itertools.product(x, y)])
        estimates.append(compute_kernel(*x) + compute_kernel(*y) - 2 * cross)
    assert compute_kid(prediction, target) == pytest.approx(np.mean(estimates))
    assert compute_kid(target, target) == pytest.approx(0)
    halves = [compute_kid(prediction[index::2], target[index::2]) for index in range(2)]
    monkeypatch.setattr(distribution, "_KID_BLOCK_SIZE", 3)
    assert compute_kid(prediction, target) == pytest.approx(np.mean(halves))


@pytest.fixture
def data_options(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scenes, "SIZE", 64)
    monkeypatch.setattr(distribution, "_INCEPTION_SIZE", 75)
    return "--data", photos


def test_a_run_is_compared_with_a_shipped_model(data_options, tmp_path, capsys):
    (tmp_path / "run").mkdir()
    shutil.copy(find_checkpoint("scene-edge"), "run/generator.safetensors")
    result = run_cli("eval", "scene-edge", "run", *data_options, "--min-psnr", 10, "--max-lpips", 0.001, "--json")
    shipped, run = reports = json.loads(result.out)["models"]
    assert (run["model"], run["backend"], run["inception_weights"]) == ("run", "torch", "timm/inception_v3.tv_in1k")
    assert [(row["method"], row["photos"]) for row in run["overall"]] == [("telea", 3), ("network", 3), ("default", 3)]
    telea, network, _ = run["overall"]
    for metric in ("psnr", "lpips", "fid"):  # the same weights on two backends
        assert network[metric] == pytest.approx(shipped["overall"][1][metric], rel=0.02) != telea[metric]
    assert network["psnr"] == pytest.approx(np.mean([row["psnr"] for row in run["rows"][1::3]]))
    assert result.code == 1 and result.err.count("misses --max-lpips 0.001") == 2 and "PSNR" not in result.err
    assert {path.name for path in tmp_path.glob("*.png")} == {"eval-sheet-1.png", "eval-sheet-2.png"}

    print_reports(reports)
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.strip().startswith("all")]
    assert [line[2] for line in lines] == ["-", "scene-edge", "scene-edge", "run", "run"]
    assert lines[3][-3:] == [f"{network['fid']:.1f}", f"{network['kid']:.4f}", f"{network['p50_ms']:.1f}"]


def test_limits_apply_to_the_default_fill():
    overall = [{"method": "network", "psnr": 99.0}, {"method": "default", "psnr": 25.0, "ssim": 0.8, "lpips": 0.2}]
    assert check_limits({"overall": overall}, {"psnr": 25, "ssim": 0.7, "lpips": 0.2}) == []
    assert check_limits({"overall": overall}, {"psnr": 26, "lpips": 0.1, "fid": 1e9}) == [
        "PSNR is 25, which misses --min-psnr 26",
        "LPIPS is 0.2, which misses --max-lpips 0.1",
        "too few photos were scored to check --max-fid 1e+09",
    ]
    assert check_limits({"overall": []}, {"psnr": 0})


def test_a_failed_inception_download_is_an_error_only_for_its_limits(data_options, monkeypatch):
    def fail_download():
        raise InputError("cannot download the weights")

    monkeypatch.setattr("inpaintrt_train.evaluation.models.load_inception", fail_download)
    assert "no FID or KID" in assert_cli_success("eval", "scene-edge", *data_options, "--min-psnr", 10).err
    assert_cli_error("cannot download", "eval", "scene-edge", *data_options, "--max-kid", 1)


def test_invalid_models_and_options_are_rejected(data_options):
    assert_cli_error("its own command", "eval", "scene-edge", "face-edge", *data_options)
    assert_cli_error("no model at missing", "eval", "scene-edge", "missing", *data_options)
    assert_cli_error("--no-fid", "eval", "scene-edge", *data_options, "--no-fid", "--max-fid", 50)
