import cv2
import numpy as np
import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from support.harness import answer, send
from support.processes import wait_until
from support.quality import assert_identical, noise

from trt_frontend import XFeatExtractor
from trt_frontend.errors import MaskError
from trt_frontend.ros import features_from_msg
from trt_frontend.ros.nodes.masking import read_mask_files
from trt_frontend.ros.nodes.parameters import CameraNodeParameters

IMAGE = noise(200, 150)
MASK = np.full_like(IMAGE, 255)
MASK[:, :100] = 0


@pytest.fixture
def mask_file(tmp_path):
    cv2.imwrite(path := str(tmp_path / "mask.png"), MASK)
    return path


@pytest.mark.slow
def test_a_camera_has_its_own_file_beside_its_topic_and_a_misfit_is_reported(
    harness, models, mask_file, network_device
):
    (published := np.full_like(MASK, 255))[:75] = 0
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    send(harness.advertise("back/mask", Image, latched, 0), published)
    model, names = str(models / "xfeat.pt"), ["front", "back"]
    options = {"model": model, "device": network_device}
    harness.start("xfeat", cameras=names, mask_file=["none", mask_file], **options)
    front, back = (
        (harness.advertise(f"{name}/image"), harness.listen(f"{name}/features")) for name in names
    )
    xfeat = XFeatExtractor(**options)
    assert_identical(features_from_msg(answer(*front, IMAGE)), xfeat.extract(IMAGE))
    expected = xfeat.extract(IMAGE, MASK & published)
    wait_until(lambda: answer(*back, IMAGE).width == len(expected))
    assert_identical(features_from_msg(answer(*back, IMAGE)), expected)
    answer(*back, noise(150, 150))
    assert harness.status("xfeat", until=lambda status: "other proportions" in status["message"])


def test_one_file_serves_all_cameras_and_a_list_must_have_one_for_each(mask_file):
    options = CameraNodeParameters(cameras=["a", "b", "c"])
    assert list(read_mask_files((mask_file,), options)) == ["a/", "b/", "c/"]
    assert read_mask_files((), options) == read_mask_files("", options) == {}
    with pytest.raises(MaskError, match="2 files for 3 cameras"):
        read_mask_files((mask_file, "none"), options)
