"""Recognises a command's INPUT from what is there."""

from collections.abc import Sequence
from pathlib import Path

from trt_frontend.errors import ParameterError, RecordingError
from trt_frontend.imaging.depth.units import check_unit
from trt_frontend.recordings.bags.bag import Bag
from trt_frontend.recordings.bags.files import bag_parts
from trt_frontend.recordings.bags.topics import GivenTopics
from trt_frontend.recordings.datasets.euroc import is_euroc, open_euroc
from trt_frontend.recordings.datasets.kitti import is_sequence, open_kitti
from trt_frontend.recordings.datasets.kitti_raw import is_drive, open_kitti_raw
from trt_frontend.recordings.datasets.tum import is_tum, open_tum
from trt_frontend.recordings.files import open_images
from trt_frontend.recordings.recording import Recording
from trt_frontend.recordings.rendered import RenderedSequence
from trt_frontend.recordings.video import VIDEO_SUFFIXES, open_video
from trt_frontend.storage import user_path


def open_recording(
    path: str | Path | None,
    topic: str | None = None,
    right_topic: str | None = None,
    depth_topic: str | None = None,
    *,
    further_topics: Sequence[str] = (),
    imu_topic: str | None = None,
    wheel_topic: str | None = None,
    partial: bool = False,
    stereo_tolerance_ms: float | None = None,
    depth_unit_m: float | None = None,
) -> Recording:
    """Open a bag, data set, image folder, image or video; with no path, the rendered sequence.

    `further_topics` are a bag's cameras after the first two. With `partial`, a moment for which
    the first camera has no image gives a shot too, in which `views[0]` is None.
    `stereo_tolerance_ms` is how far the stamps of one shot may differ, and says that they are true.
    `depth_unit_m` is the length of one step in the depth maps of a bag or a TUM folder.
    """
    check_unit(depth_unit_m)
    if stereo_tolerance_ms is not None and not 0 <= stereo_tolerance_ms <= 1000:
        raise ParameterError(f"stereo_tolerance_ms must be 0 to 1000, not {stereo_tolerance_ms}")
    tolerance_ns = None if stereo_tolerance_ms is None else round(stereo_tolerance_ms * 1e6)
    options = partial, tolerance_ns, depth_unit_m
    topics = GivenTopics(topic, right_topic, depth_topic, further_topics, imu_topic, wheel_topic)
    try:
        recording = RenderedSequence() if path is None else _open(user_path(path), topics, *options)
    except OSError as error:
        raise RecordingError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if any(topics) and not isinstance(recording, Bag):
        name = "the rendered sequence" if path is None else path
        raise RecordingError(f"{name} is not a bag and has no topics; leave out the topic options")
    return recording


def is_data_set(folder: Path) -> bool:
    """Whether this very folder is one of a data set's recordings."""
    return any(holds(folder) for holds in (is_euroc, is_sequence, is_drive, is_tum))


def _open(
    path: Path,
    topics: GivenTopics,
    partial: bool,
    tolerance_ns: int | None,
    depth_unit_m: float | None,
) -> Recording:
    if not path.exists():
        raise RecordingError(f"{path} does not exist; check the path")
    # Data sets come first: their folders may also hold a bag or a preview picture.
    if data_set := (
        open_euroc(path, partial=partial, tolerance_ns=tolerance_ns)
        or open_kitti(path, partial=partial)
        or open_kitti_raw(path, partial=partial)
        or open_tum(path, depth_unit_m)
    ):
        return data_set
    if parts := bag_parts(path):
        return Bag(
            path,
            parts,
            topics,
            partial=partial,
            tolerance_ns=tolerance_ns,
            depth_unit_m=depth_unit_m,
        )
    if pictures := open_images(path) or open_video(path):
        return pictures
    raise RecordingError(
        f"{path} is not a recording; give a bag (.bag, .db3, .mcap or a ROS 2 bag's folder), a "
        f"KITTI, EuRoC or TUM folder, a folder of images, an image or a video{_hint(path)}"
    )


def _hint(path: Path) -> str:
    children = sorted(path.glob("[!.]*"))
    inside = [each for each in children if each.is_dir() or each.suffix.lower() in VIDEO_SUFFIXES]
    return f". Perhaps one of: {', '.join(map(str, inside[:5]))}" if inside else ""
