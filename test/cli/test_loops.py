import csv
import runpy
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.local_hub import local_hub
from support.places import closures_of, frames_of, matchers_asked_for, pairs_of, write_global_model

from trt_frontend import Frontend, OrbExtractor, SuperPointExtractor
from trt_frontend.cli.main import main
from trt_frontend.errors import ModelError
from trt_frontend.geometry.poses import from_quaternion, invert
from trt_frontend.imaging.sample import sample_picture
from trt_frontend.places.closer import LoopCloser
from trt_frontend.recordings import open_recording
from trt_frontend.recordings.rendered import RenderedSequence

WALL = sample_picture((1500, 240))


def folder_of(path, offsets):
    path.mkdir()
    for number, x in enumerate(offsets):
        cv2.imwrite(str(path / f"{number}.png"), WALL[:, x : x + 320])
    return path


def loops(tmp_path, *words, device="cpu"):
    output = tmp_path / "loops.csv"
    assert main(["loops", *map(str, words), "--device", device, "-o", str(output)]) == 0
    assert output.read_text().startswith("query,match,inliers,")
    return list(csv.DictReader(output.read_text().splitlines()))


def pairs(rows):
    return [(int(row["query"]), int(row["match"])) for row in rows]


def test_frames_count_from_0_and_an_unreadable_one_costs_only_itself(tmp_path, device):
    folder = folder_of(tmp_path / "walk", [*range(0, 1100, 80), 3, 83, 163, 243])
    (folder / "6.png").write_bytes(b"\x89PNG")
    rows = loops(tmp_path, folder, device=device)
    assert pairs(rows) == [(14, 0), (15, 1), (16, 2), (17, 3)]
    assert {(row["pose"], row["x"]) for row in rows} == {("none", "")}


def test_against_another_recording_or_its_saved_map(tmp_path, capsys):
    first = folder_of(tmp_path / "first", range(0, 500, 100))
    second = folder_of(tmp_path / "second", [105, 205, 305, 1100])
    model, path = write_global_model(tmp_path / "model.onnx"), tmp_path / "site.map"
    rows = loops(tmp_path, second, "--against", first, "--save-map", path, "--global-model", model)
    assert pairs(rows) == [(0, 1), (1, 2), (2, 3)]
    assert (rows[0]["query_robot"], rows[0]["match_robot"]) == ("robot", "other")
    assert loops(tmp_path, second, "--load-map", path) == rows
    best = pairs(loops(tmp_path, second, "--against", first, "--best-match"))
    assert (best[:3], len(best)) == (pairs(rows), 4)

    path.write_bytes(damaged := path.read_bytes()[:-1])
    words = ["loops", second, "--load-map", path, "--save-map", path, "-o", tmp_path / "new.csv"]
    assert main(list(map(str, words))) == 1
    assert "is damaged" in capsys.readouterr().err
    assert path.read_bytes() == damaged


def test_a_stereo_pair_with_no_baseline_costs_only_the_depth(tmp_path, monkeypatch, caplog):
    room = RenderedSequence(120, 376, 240)
    room.right_camera = room.camera
    monkeypatch.setattr("trt_frontend.cli.options.open_recording", lambda *_, **__: room)
    loops(tmp_path, "--max-frames", 3, "--save-map", tmp_path / "site.map")
    assert caplog.text.count("going on without depth") == 1
    rows = loops(tmp_path, "--max-frames", 3, "--load-map", tmp_path / "site.map")
    assert [row["pose"] for row in rows] == ["direction"] * 3
    assert [float(rows[0][name]) for name in "xyz"] == [0, 0, 0]


@pytest.mark.parametrize("command", ["loops", "slam"])
def test_the_matcher_follows_offline_and_precision(command, tmp_path, monkeypatch):
    asked, file = matchers_asked_for(monkeypatch), tmp_path / "nodes.yaml"
    file.write_text("loop_closure: {ros__parameters: {precision: fp32, offline: true}}")
    for words in (
        (),
        ("--offline", "--precision", "fp32"),
        ("--params-file", file),
        ("--params-file", file, "--precision", "int8"),
    ):
        usual = command, "--matcher-model", "lighterglue", "-o", tmp_path / "out.csv"
        assert main(list(map(str, (*usual, *words)))) == 1
    assert asked == [("fp16", False), ("fp32", True), ("fp32", True), ("fp16", True)]


def test_so_does_the_matcher_of_match_and_of_the_library(room, tmp_path, monkeypatch):
    asked, features = matchers_asked_for(monkeypatch), str(tmp_path / "features.h5")
    for name in "ab":
        cv2.imwrite(str(tmp_path / f"{name}.png"), room)
    assert main(["extract", str(tmp_path), "-o", features]) == 0
    words = "--matcher-model", "lighterglue", "--offline", "--precision", "fp32"
    assert main(["match", features, "-o", str(tmp_path / "matches.h5"), *words]) == 1
    monkeypatch.setattr(Frontend, "_extractor", lambda *_: None)
    with pytest.raises(ModelError, match="no matcher here"):
        Frontend(None, loop_closure=True, matcher_model="lighterglue", offline=True)
    assert asked == [("fp32", True), ("fp16", True)]


@pytest.mark.parametrize("command", ["loops", "slam"])
def test_a_global_model_is_asked_for_and_offline_forbids_its_download(command, tmp_path, capsys):
    file = tmp_path / "nodes.yaml"
    file.write_text("loop_closure: {ros__parameters: {global_model: dinov2}}")
    for words in ("--global-model", "dinov2"), ("--params-file", file):
        with local_hub(tmp_path):
            usual = command, "--offline", "-o", tmp_path / "out.csv"
            assert main(list(map(str, (*usual, *words)))) == 1
        assert "offline option forbids" in capsys.readouterr().err


@pytest.mark.slow
def test_the_rendered_loop_has_metric_closures_that_gtsam_takes(tmp_path, monkeypatch, capsys):
    room = RenderedSequence(60, 376, 240)
    monkeypatch.setattr("trt_frontend.cli.options.open_recording", lambda *_, **__: room)
    rows = loops(tmp_path, "--max-keypoints", 400)
    assert len(rows) >= 5
    for row, (query, match) in zip(rows, pairs(rows), strict=True):
        values = [float(row[name]) for name in ("qx", "qy", "qz", "qw", "x", "y", "z")]
        truth = invert(room.pose(match)) @ room.pose(query)
        assert row["pose"] == "metric"
        np.testing.assert_allclose(from_quaternion(values[:4], values[4:]), truth, atol=0.05)

    pytest.importorskip("gtsam")
    poses, picture = str(tmp_path / "poses.tum"), tmp_path / "path.png"
    assert main(["odometry", "--max-keypoints", "400", "--device", "cpu", "-o", poses]) == 0
    monkeypatch.setattr(sys, "argv", ["", poses, str(tmp_path / "loops.csv"), "-o", str(picture)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/pose_graph.py"), run_name="__main__")
    before, after = (float(line.split()[3]) for line in capsys.readouterr().out.splitlines()[-2:])
    assert after < before
    assert picture.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "extractor", ["orb", pytest.param("superpoint", marks=pytest.mark.tensorrt)]
)
def test_rtabmaps_loop_is_found_and_nothing_false(extractor, data, models, tmp_path):
    model = ["--model", models / "superpoint.onnx"] if extractor == "superpoint" else []
    words = data / "rtabmap-loop/samples", "--extractor", extractor, *model
    found = pairs(loops(tmp_path, *words, device="auto"))
    truth = cv2.imread(str(data / "rtabmap-loop/samples_GT.bmp"), cv2.IMREAD_GRAYSCALE)
    assert all(truth[pair] for pair in found)
    assert len(dict(found)) == len(found) >= 41


@pytest.mark.slow
def test_the_matcher_finds_a_revisit_by_night_in_tiny_images(data, models, tmp_path, capsys):
    for name, count in ("day_right", 30), ("night_right", 20):
        (tmp_path / name).mkdir()
        for path in sorted((data / "gardens-point" / name).iterdir())[:count]:
            small = cv2.resize(cv2.imread(str(path)), (160, 120), interpolation=cv2.INTER_AREA)
            cv2.imwrite(str(tmp_path / name / f"{path.stem}.png"), small)
    walks = tmp_path / "night_right", "--against", tmp_path / "day_right"
    xfeat = "--extractor", "xfeat", "--model", models / "xfeat.pt"
    matcher = "--matcher-model", models / "xfeat-lighterglue.pt"
    found = pairs(loops(tmp_path, *walks, *xfeat, *matcher))
    assert len(found) >= 8
    assert all(abs(query - match) <= 1 for query, match in found)

    assert main(list(map(str, ["loops", *walks, *matcher, "-o", tmp_path / "orb.csv"]))) == 1
    assert "matches xfeat descriptors" in capsys.readouterr().err


@pytest.mark.tensorrt
def test_superpoint_finds_gardens_points_places_by_day_and_night(data, models):
    extractor, closer = SuperPointExtractor(models / "superpoint.onnx"), LoopCloser()

    def frames(name):
        shots = open_recording(data / "gardens-point" / name)
        return frames_of([extractor.extract(shot.left.image) for shot in shots], name)

    closures_of(closer, frames("day_right"), query=False)
    for name, least in ("day_left", 49), ("night_right", 45):
        best = pairs_of(closer.rank(frame)[0] for frame in frames(name))
        assert sum(abs(query - match) <= 1 for query, match in best) >= least


@pytest.mark.slow
def test_unrelated_recordings_and_those_with_no_revisit_close_nothing(data):
    extractor, closer = OrbExtractor(500), LoopCloser()
    for name in (
        "kitti-odometry/sequences/03",
        "pets09-walking/vtest_100.avi",
        "gardens-point/day_left",
    ):
        shots = list(open_recording(data / name))[:48:2]
        frames = frames_of([extractor.extract(shot.left.image) for shot in shots], name)
        assert not closures_of(closer, frames)
    assert len(closer.map) > 30


def test_with_no_calibration_a_damaged_right_image_costs_nothing(tmp_path, capsys):
    (kitti := tmp_path / "kitti").mkdir()
    for camera in "image_0", "image_1":
        folder_of(kitti / camera, [0, 80, 160])
    (kitti / "image_1/1.png").write_bytes(b"\x89PNG")
    loops(tmp_path, kitti)
    assert "in 3 frames" in capsys.readouterr().out
