"""An extractor and a tracker in one process: features are extracted only for whoever asks."""

from types import SimpleNamespace

import numpy as np
import pytest
from nav_msgs.msg import Odometry
from rclpy.parameter import Parameter
from support.harness import stamps_of
from support.processes import wait_until

from trt_frontend import Frontend, Tracker
from trt_frontend.errors import CudaError
from trt_frontend.features.orb.cpu import CpuOrb
from trt_frontend.geometry.poses import invert
from trt_frontend.geometry.rig import Rig
from trt_frontend.recordings.simulation import Simulation, paths, rigs
from trt_frontend.ros import tracks_from_msg
from trt_frontend.ros.extractor_nodes import OrbNode
from trt_frontend.ros.messages.poses import pose_from_msg
from trt_frontend.ros.messages.sensors import make_header
from trt_frontend.ros.nodes.runner import spinning
from trt_frontend.ros.tools.bench_nodes import camera_messages
from trt_frontend.ros.tracker_node import TrackerNode

FRAMES = 12


@pytest.fixture(scope="module")
def flight():
    shots = list(Simulation(rigs.stereo(), paths.flight(1), FRAMES / 6, rate_hz=6))
    rig = Rig([view.camera for view in shots[0].views])
    with Frontend(rig, device="cpu", every_frame=True) as frontend:
        return shots, list(map(frontend.process, shots))


@pytest.fixture
def run(harness, flight, monkeypatch):
    values = {"autostart": True, "device": "cpu", "lossless": True, "cameras": "stereo"}
    overrides = [Parameter(name, value=value) for name, value in values.items()]
    here = {"namespace": harness.node.get_namespace(), "parameter_overrides": overrides}
    monkeypatch.setattr(Tracker, "warm_up", lambda _: None)
    frames = [
        camera_messages(shot.left.image, shot.left.camera)
        | camera_messages(shot.right.image, shot.right.camera, "right/")
        for shot in flight[0]
    ]
    extracted, extract = [], CpuOrb.run
    state = SimpleNamespace(odoms=harness.listen("odom", Odometry), failures=0, extracted=extracted)

    def counted(*arguments):
        if state.failures:
            state.failures -= 1
            raise CudaError("out of memory")
        extracted.append(None)
        return extract(*arguments)

    def send(numbers):
        for number in numbers:
            for topic, message in frames[number].items():
                message.header = make_header(flight[0][number].stamp_ns, message.header.frame_id)
                publishers[topic].publish(message)

    def finish():
        counts = state.tracker.health.counts
        wait_until(lambda: counts["frames_out"] + counts["bad_frames"] == FRAMES)
        wait_until(lambda: len(state.odoms) == FRAMES)
        poses = [pose_from_msg(each.pose.pose) for each in state.odoms]
        return invert(poses[0]) @ poses

    state.send, state.finish = send, finish
    state.orb, state.tracker = OrbNode(**here), TrackerNode(**here)
    with spinning(state.orb, state.tracker):
        wait_until(lambda: state.orb.state == state.tracker.state == "active")
        publishers = {
            topic: harness.advertise(topic, type(message), subscribers=0)
            for topic, message in frames[0].items()
        }
        for publisher in publishers.values():
            harness.wait_for_match(publisher)
        monkeypatch.setattr(CpuOrb, "run", counted)
        yield state


def poses_of(flight):
    return [result.odometry.pose for result in flight[1]]


def test_the_tracker_asks_for_few_frames_and_gives_the_librarys_poses(run, flight):
    run.send(range(FRAMES))
    assert np.allclose(run.finish(), poses_of(flight), atol=1e-9)
    assert 0 < len(run.extracted) < FRAMES


def test_subscribers_get_every_frame_and_change_no_pose(run, harness, flight):
    features, tracks = harness.listen(), harness.listen("tracks")
    wait_until(lambda: run.orb._clouds[""].subscribers() and run.tracker._are_tracks_wanted())
    run.send(range(FRAMES))
    assert np.allclose(run.finish(), poses_of(flight), atol=1e-9)
    wait_until(lambda: len(features) == len(tracks) == FRAMES)
    assert stamps_of(features) == stamps_of(run.odoms)
    for message, result in zip(tracks, flight[1], strict=True):
        np.testing.assert_array_equal(tracks_from_msg(message).points, result.tracks.points)


def test_waiting_frames_outlive_the_extractor(run, flight):
    with run.tracker.worker.busy:
        run.send(range(FRAMES))
        wait_until(lambda: run.tracker.worker.backlog == FRAMES)
        run.orb.trigger_deactivate()
        run.orb.trigger_cleanup()
        assert run.orb.processor is None
    assert np.allclose(run.finish(), poses_of(flight), atol=1e-9)


def test_an_extraction_that_fails_on_a_keyframe_is_counted_and_costs_no_pose(run, flight):
    run.send(range(2))
    wait_until(lambda: len(run.odoms) == 2)
    run.failures = 1
    run.send(range(2, FRAMES))
    poses = run.finish()
    assert (run.tracker.health.counts["bad_frames"], run.failures) == (1, 0)
    assert np.allclose(poses[-1], poses_of(flight)[-1], atol=0.01)
