import dataclasses
import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from trt_frontend import OrbExtractor
from trt_frontend.bench import loops, orb, workload
from trt_frontend.bench.report import Entry
from trt_frontend.bench.superpoint import with_agreement
from trt_frontend.cli.main import main
from trt_frontend.features.comparison import are_identical
from trt_frontend.recordings.simulation import Simulation, paths, rigs


@pytest.fixture
def bench(room, tmp_path, monkeypatch):
    monkeypatch.setattr(orb, "LARGE_SIZES", [(800, 600)])
    cv2.imwrite(str(tmp_path / "room.png"), room)

    def bench(*words, status=0, source=tmp_path / "room.png"):
        given = [source, "--seconds", "0.01", "-o", tmp_path / "out.json", *words]
        assert main(["bench", *map(str, given)]) == status
        report = json.loads((tmp_path / "out.json").read_text())
        return {each["name"]: each for each in report["results"]}

    return bench


def test_orb_is_timed_beside_opencv_and_what_is_left_out_says_why(bench, device, capsys):
    results = bench("--device", device, "--only", "orb", "superpoint", "detector")
    ours, peer = results["ORB on the CPU"], results["cv2.ORB"]
    assert 0 < ours["median_ms"] <= ours["p99_ms"]
    assert ours["figures"]["times_opencv"] == pytest.approx(ours["median_ms"] / peer["median_ms"])
    assert ours["figures"]["keypoints"] == 1000
    assert results["ORB, 8000 keypoints"]["figures"]["keypoints"] > 1000
    assert all(each["checked"] for name, each in results.items() if name.startswith("ORB"))
    assert ("ORB, 8 cameras" in results) == (device == "cuda")
    assert "--model" in results["SuperPoint"]["missing"]
    table = capsys.readouterr().out
    assert f"{ours['median_ms']:.3f}" in table
    assert "not run: name a model with --detector" in table


def test_a_wrong_answer_is_shown_and_fails_the_command(bench, monkeypatch, capsys):
    extract = OrbExtractor.extract

    def off_by_its_height(self, image):
        found = extract(self, image[:200, :200])
        return dataclasses.replace(found, descriptors=found.descriptors + len(image) % 251)

    monkeypatch.setattr(OrbExtractor, "extract", off_by_its_height)
    assert bench("--device", "cpu", "--only", "orb", status=1)["ORB on the CPU"]["wrong"]
    printed = capsys.readouterr()
    assert "WRONG" in printed.out
    assert "wrong results from: ORB on the CPU" in printed.err


def test_networks_are_timed_on_the_cpu(bench, dot_model, patch_model):
    models = "--model", dot_model, "--detector", patch_model
    results = bench("--device", "cpu", "--only", "superpoint", "detector", *models)
    assert results["SuperPoint on the CPU"]["samples"] >= 3
    assert results["transformers"]["missing"]
    assert "ms_over_the_network" in results["Detector, 1280x720 BGR"]["figures"]


@pytest.mark.slow
def test_xfeat_and_its_matcher_are_timed(bench, models, network_device):
    words = "--device", network_device, "--only", "xfeat", "lightglue"
    assert all(each["missing"] for each in bench(*words).values())
    files = "--xfeat-model", models / "xfeat.pt", "--matcher-model", models / "lighterglue_L3.onnx"
    results, place = bench(*words, *files), " on the CPU" if network_device == "cpu" else ", FP16"
    xfeat, matcher = (results[name + place]["figures"] for name in ("XFeat", "LightGlue"))
    assert xfeat["keypoints"] == 1000
    assert matcher["matches"] > 900
    if network_device == "cuda":
        assert min(xfeat["times_the_network"], matcher["times_the_engine"]) > 0


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    simulation = Simulation(rigs.stereo(), paths.flight(), seconds=0.25)
    simulation.write(folder := tmp_path_factory.mktemp("flight") / "clip")
    places = [simulation.pose(shot.stamp_ns)[:3, 3] for shot in simulation]
    return folder, np.linalg.norm(np.diff(places, axis=0), axis=1).sum()


def test_a_pair_is_timed_to_its_pose_beside_opencv(bench, flight, device):
    folder, path_m = flight
    results = bench("--device", device, "--only", "odometry", source=folder)
    assert ("Pair to pose" in results) == (device == "cuda")
    for pace in "", ", at 30 Hz":
        ours = results[f"Pair to pose on the CPU{pace}"]
        own, peer = ours["figures"], results[f"OpenCV's corners, flow and PnP{pace}"]["figures"]
        assert own["times_opencv"] == pytest.approx(own["mean_ms"] / peer["mean_ms"])
        assert 0 < own["mean_until_pose_ms"] < own["mean_ms"]
        assert own["path_m"] == pytest.approx(path_m, rel=0.1)
        assert peer["path_m"] == pytest.approx(path_m, rel=0.25)
    assert ours["checked"] == "the same poses as back to back"


@pytest.mark.slow
def test_a_pair_is_timed_to_odom_beside_an_echo_and_the_library(bench, flight, device):
    pytest.importorskip("rclpy")
    results = bench("--device", device, "--only", "pose_nodes", source=flight[0])
    for pace in "", ", at 30 Hz":
        echo = results[f"An echo of the frame{pace}"]
        for more in "", ", with loop closure":
            ours = results[f"Pair to odom{more}{pace}"]
            figures = ours["figures"]
            assert ours["checked"] == "the library's poses"
            assert figures["ms_over_echo"] == pytest.approx(ours["median_ms"] - echo["median_ms"])
            assert figures["processor_ms"] > echo["figures"]["processor_ms"] > 0


def test_each_offline_command_is_timed_beside_its_floor(bench, flight, capsys):
    results = bench("--device", "cpu", "--only", "offline", source=flight[0])
    for name in "odometry", "extract", "loops":
        ours, floor = results[f"Offline {name}"], results[f"Only decoding and writing, for {name}"]
        assert ours["figures"]["times_that"] == pytest.approx(
            ours["median_ms"] / floor["median_ms"]
        )
    assert "Wrote" not in capsys.readouterr().out


def test_a_query_finds_its_place_among_many_others(bench, flight, monkeypatch):
    monkeypatch.setattr(loops, "KEYFRAMES", 40)
    results = bench("--device", "cpu", "--only", "loops", source=flight[0])
    assert [each["figures"]["share_found"] for each in results.values()] == [1, 1, 1]
    assert list(results)[:2] == ["A query, 3 keyframes", "A query, 40 keyframes"]


def test_a_recording_that_gives_no_poses_says_why(bench):
    results = bench("--only", "odometry", "offline", "loops")
    assert ["frames" in each["missing"] for each in results.values()] == [True] * 3


def test_a_real_node_is_timed_beside_an_echo(bench, device):
    pytest.importorskip("rclpy")
    results = bench("--device", device, "--only", "nodes")
    node = results["The orb node"]
    assert node["checked"] == "equal to the library's bytes"
    assert node["figures"]["configure_s"] > 0
    assert node["figures"]["host_mb"] > 20
    assert results["An echo of 68 kB"]["samples"]


def test_the_detector_node_has_an_echo_too(bench, patch_model):
    pytest.importorskip("vision_msgs")
    results = bench("--device", "cpu", "--only", "nodes", "--detector", str(patch_model))
    node, echo = results["The detector node"], results["An echo of the detector's sizes"]
    rest = (
        node["median_ms"]
        - echo["median_ms"]
        - results["The detector library, at 100 Hz"]["median_ms"]
    )
    assert node["checked"] == "equal to the library's scores"
    assert node["figures"]["ms_over_echo_and_library"] == pytest.approx(rest)


@pytest.mark.parametrize("option", ["--model", "--detector"])
def test_a_missing_model_is_refused_before_any_timing(option, tmp_path, capsys):
    assert main(["bench", option, str(tmp_path / "none.onnx")]) == 1
    printed = capsys.readouterr()
    assert "none.onnx" in printed.err
    assert not printed.out


def test_the_clock_rotates_through_its_inputs_and_leaves_out_the_warm_up(monkeypatch):
    clock, seen = SimpleNamespace(now=0), []
    monkeypatch.setattr(workload, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def work(seconds):
        clock.now += seconds if seen else 100
        seen.append(seconds)

    entry = workload.Workload([], "cpu", 59, {}, {}, False).time("work", work, [1, 2, 3])
    assert seen == [1, 2, 3] * 11
    assert (entry.median_ms, entry.p99_ms, entry.samples) == (2000, 3000, 30)


def test_features_elsewhere_do_not_count_as_close(room):
    found = OrbExtractor(device="cpu").extract(room)
    moved = dataclasses.replace(found, keypoints=found.keypoints + 5)
    assert with_agreement(Entry("same"), [found], [found], 0.95).figures["share_kept"] == 1
    assert with_agreement(Entry("moved"), [moved], [found], 0.95).wrong
    assert not are_identical([moved], [found])
