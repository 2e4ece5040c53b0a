from pathlib import Path

import pytest

from trt_frontend.ros.environment import transport_environment


@pytest.fixture(autouse=True)
def _no_profile(monkeypatch):
    for name in "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE":
        monkeypatch.delenv(name, raising=False)
    if not transport_environment():
        pytest.skip("too little shared memory for the profile")


def test_the_users_own_profile_is_left_alone(monkeypatch):
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    assert transport_environment() == {}


@pytest.mark.parametrize(("reach", "has_udp"), [("LOCALHOST", False), ("SUBNET", True)])
def test_networking_is_kept_but_never_widened(monkeypatch, reach, has_udp):
    monkeypatch.delenv("ROS_LOCALHOST_ONLY", raising=False)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", reach)
    profile = Path(transport_environment()["FASTRTPS_DEFAULT_PROFILES_FILE"]).read_text()
    assert ("<type>UDPv4</type>" in profile) == has_udp
