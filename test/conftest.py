import os
from pathlib import Path

import pytest

# Before any node starts: tests must neither see nor disturb a robot on the network.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

SHARED = Path(os.environ.get("TRT_FRONTEND_SHARED") or Path(__file__).parents[2] / "shared")


def shared_folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"real {name} not found in {SHARED}; set TRT_FRONTEND_SHARED")
    return SHARED / name


@pytest.fixture(scope="session")
def data():
    return shared_folder("data")


@pytest.fixture(scope="session")
def models():
    return shared_folder("models")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ.setdefault("TRT_FRONTEND_CACHE", str(tmp_path_factory.mktemp("cache")))
