import functools
import gc
import os
import signal
from pathlib import Path

import cv2
import pytest
from support.models.dot_model import write_dot_model
from support.models.patch_model import write_patch_model

from trt_frontend.backend.cuda.memory import DeviceBuffer
from trt_frontend.backend.devices import require_gpu
from trt_frontend.backend.trt.builder import target_gpu
from trt_frontend.errors import DeviceError
from trt_frontend.recordings.rendered import RenderedSequence

pytest_plugins = ["support.expected_skips"]

# Before any node starts: tests must neither see nor disturb a robot on the network.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = os.getenv("TRT_FRONTEND_TEST_DOMAIN", str(20 + os.getpid() % 80))
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

# Before any message type is imported. Jazzy checks a field's type only on request, Humble always.
os.environ.setdefault("ROS_PYTHON_CHECK_FIELDS", "1")

# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Under `nohup`, children would inherit an ignored hang-up too.
signal.signal(signal.SIGHUP, signal.SIG_DFL)

SHARED = Path(os.environ.get("TRT_FRONTEND_SHARED") or Path(__file__).parents[2] / "shared")
ENGINE_TIMEOUT_S = 1800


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
    # An empty mirror, so that no test asks a publisher for weights.
    os.environ["TRT_FRONTEND_WEIGHTS_URL"] = tmp_path_factory.mktemp("mirror").as_uri()


@functools.cache
def gpu_problem(tensorrt):
    try:
        require_gpu(tensorrt=tensorrt)
    except DeviceError as error:
        return str(error)
    return None


def pytest_collection_modifyitems(config, items):
    """Building an engine takes minutes. `--timeout` still overrides the limit."""
    for item in items:
        builds = item.get_closest_marker("tensorrt") or "can_build" in item.fixturenames
        if builds and config.getoption("timeout") is None:
            item.add_marker(pytest.mark.timeout(ENGINE_TIMEOUT_S))
        # DDS now and then takes seconds to discover a process. CI lists the tests that ran twice.
        if "harness" in item.fixturenames and config.pluginmanager.hasplugin("rerunfailures"):
            item.add_marker(pytest.mark.flaky(reruns=1))


def pytest_runtest_setup(item):
    for marker in ("gpu", "tensorrt"):
        if item.get_closest_marker(marker) and (problem := gpu_problem(marker == "tensorrt")):
            pytest.skip(f"needs a GPU: {problem}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.tensorrt)])
def network_device(request):
    return request.param


@pytest.fixture(scope="session")
def room():
    """One frame of the rendered sequence, read-only."""
    image = RenderedSequence().shot(0).left.image
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def euroc(data):
    first = min((data / "euroc-v101-still/mav0/cam0/data").iterdir())
    return cv2.imread(str(first), cv2.IMREAD_GRAYSCALE)


@pytest.fixture(scope="session")
def dot_model(tmp_path_factory):
    return write_dot_model(tmp_path_factory.mktemp("models") / "dots.onnx")


@pytest.fixture
def live_gpu_bytes():
    """Counts this process's buffers. The driver's own figure includes other processes."""
    gc.collect()
    return lambda: sum(
        each.nbytes for each in gc.get_objects() if issubclass(type(each), DeviceBuffer)
    )


@pytest.fixture(scope="session")
def can_build():
    try:
        target_gpu()
    except DeviceError as error:
        pytest.skip(f"no engine can be built: {error}")


@pytest.fixture(scope="session")
def patch_model(tmp_path_factory):
    return write_patch_model(tmp_path_factory.mktemp("models") / "patches.onnx")


@pytest.fixture(scope="session")
def ros():
    pytest.importorskip("rclpy")
    from trt_frontend.ros.nodes.runner import ros_started

    with ros_started():
        yield
