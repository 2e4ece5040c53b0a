import contextlib
import random
from functools import partial
from pathlib import Path

import pytest
import yaml
from support.processes import wait_until

from trt_frontend.errors import ParameterError
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.ros.nodes.parameters import TrackerNodeParameters
from trt_frontend.ros.presets import MAX_BYTES, NAMES, for_each_process, names_set_for, read_preset
from trt_frontend.tracking.parameters import TrackerParameters

CONFIG = Path(__file__).parents[2] / "config"


@pytest.mark.parametrize("name", NAMES)
def test_a_preset_holds_valid_parameters_and_robots_ask_for_the_gpu(name):
    for extractor, row in EXTRACTORS.items():
        preset, own = read_preset(CONFIG, name, extractor), row.parameters
        known = own.settings() | TrackerParameters.settings() | TrackerNodeParameters.settings()
        for key, value in preset.parameters.items():
            known[key].convert(key, value)
        assert (preset.parameters.get("device") == "cuda") == ("driver" in preset.arguments)
        assert ("image_size" in preset.parameters) == (extractor == "superpoint")


def test_a_wrong_preset_is_named(tmp_path):
    with pytest.raises(ParameterError, match="one of euroc, kitti"):
        read_preset(CONFIG, "kiti", "orb")
    (tmp_path / "mine.yaml").write_text("/**: {device: cuda}")
    with pytest.raises(ParameterError, match="not a ROS parameter file"):
        read_preset(CONFIG, str(tmp_path / "mine.yaml"), "orb")


def preset_of(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_preset(CONFIG, str(tmp_path / "mine.yaml"), "orb")


MINE = """
launch:
  ros__parameters: {rate: 0, rviz: yes, odom_frame: 007}
/**:
  ros__parameters: {cameras: [front, back], min_share: 2e-1, base_frame: "1"}
tracker:
  ros__parameters: {max_tracks: 99}
/**/tracker:
  ros__parameters: {planar: true}
/**:
  ros__parameters: {device: cpu}
camera:
  camera:
    ros__parameters:
      depth_module: {infra_profile: 848x480x30}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_section_and_value_is_kept(tmp_path, encoding):
    preset = preset_of(tmp_path, MINE.replace("\n", "\r\n").encode(encoding))
    arguments = {"rate": "0", "rviz": "True", "odom_frame": "007", "cameras": "front,back"}
    assert preset.arguments == arguments
    assert preset.nodes["tracker"] == {"max_tracks": 99, "planar": True}
    assert preset.camera == {"depth_module.infra_profile": "848x480x30"}
    assert for_each_process(preset.common) == (
        {"cameras": ["front", "back"], "base_frame": "1", "device": "cpu"},
        {"cameras": ["front", "back"], "min_share": 0.2, "device": "cpu"},
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("/**/traker:\n  ros__parameters: {planar: true}", r"section for /\*\*/traker.*tracker"),
        ("/robot/orb:\n  ros__parameters: {levels: 2}", "section for /robot/orb"),
        ("/**:\n  ros__parameters: {levels: 2}\n  device: cpu", "line 3.*ros__parameters"),
        ("/**:\n  ros__parameters:\n    levels:", "line 3: a value is missing"),
        ("# nothing", "sets nothing"),
        (b"# caf\xe9", "not UTF-8"),
        pytest.param("#" * (MAX_BYTES + 1), "over 1 MiB", id="large"),
    ],
)
def test_what_a_preset_cannot_apply_is_refused(tmp_path, content, cause):
    with pytest.raises(ParameterError, match=cause):
        preset_of(tmp_path, content)


def test_tabs_are_read_as_in_any_parameter_file(tmp_path):
    text = (CONFIG / "realsense_imu.yaml").read_text().replace("\n    ", "\n\t")
    assert preset_of(tmp_path, text) == read_preset(CONFIG, "realsense_imu", "orb")


def test_a_damaged_preset_is_read_or_refused(tmp_path):
    chance, read = random.Random(0), 0
    for _ in range(300):
        text = list(MINE)
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice([*":-[]{}&*!?#'\"\n\t <=0", ""])
        with contextlib.suppress(ParameterError):
            read += bool(preset_of(tmp_path, "".join(text)).common)
    assert 0 < read < 300


def test_a_parameter_files_sections_are_matched_as_ros_does(tmp_path):
    sections = "/**", "/**/orb", "/*/orb", "/a/b/orb", "a/*/orb", "orb", "/**/tracker"
    text = "".join(f"{key}:\n  ros__parameters: {{p{n}: 1}}\n" for n, key in enumerate(sections))
    (tmp_path / "file.yaml").write_text(text)
    assert names_set_for("/a/b/orb", tmp_path / "file.yaml") == {"p0", "p1", "p3", "p4"}


@pytest.mark.parametrize("name", [each for each in NAMES if each.startswith("realsense")])
def test_a_realsense_preset_names_every_stream(name):
    preset = read_preset(CONFIG, name, "orb")
    streams = "color", "depth", "infra", "infra1", "infra2", "gyro", "accel"
    enabled = {each for each in streams if preset.camera[f"enable_{each}"]}
    assert ({"gyro", "accel"} <= enabled) == ("imu" in preset.arguments)
    assert "infra" not in enabled


def test_rviz_shows_only_what_the_nodes_publish(harness, patch_model):
    view = yaml.safe_load((CONFIG / "pipeline.rviz").read_text())["Visualization Manager"]
    displays = [each for each in view["Displays"] if "Topic" in each]
    assert len(displays) == 10
    harness.start("orb", "tracker", "loop_closure", "pose_graph", device="cpu")
    harness.start("detector", model=patch_model, device="cpu")
    for display in displays:
        topic = harness.node.resolve_topic_name(display["Topic"]["Value"])
        (publisher,) = wait_until(partial(harness.node.get_publishers_info_by_topic, topic), 10)
        assert Path(publisher.topic_type).name == Path(display["Class"]).name
