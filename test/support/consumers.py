"""Read our messages by the rules of VINS and RTAB-Map, and fail where they would."""

import struct
import zlib
from types import SimpleNamespace

import numpy as np
from rclpy.serialization import deserialize_message, serialize_message


def over_the_wire(message):
    return deserialize_message(serialize_message(message), type(message))


def read_as_vins(cloud, flavour):
    """Return {feature id: [observation of each camera]}. Channels count by position, not name."""
    table = np.array([channel.values for channel in cloud.channels], np.float64)
    assert table.shape[1] == len(cloud.points)
    features = {}
    for point, values in zip(cloud.points, table.T, strict=True):
        if flavour == "mono":
            # The estimator is compiled for one camera, so the id is the whole number.
            number, camera, rest = int(values[0] + 0.5), 0, values[1:5]
        else:
            number, camera, rest = int(values[0]), int(values[1]), values[2:6]
            assert len(values) >= 9  # it reads three more from any cloud that has the first six
        assert point.z == 1
        assert np.isfinite([point.x, point.y, *values]).all()
        views = features.setdefault(number, [])
        assert camera == len(views) < 2  # left first, and each camera once
        views.append(SimpleNamespace(ray=(point.x, point.y), pixel=rest[:2], velocity=rest[2:]))
    return features


def read_as_rtabmap(message):
    """Return what the mapping node makes of an RGBDImage, with images taken as rectified."""
    info, second_info = message.rgb_camera_info, message.depth_camera_info
    assert message.rgb.header.frame_id  # it asks TF where this frame is
    assert message.rgb.encoding in ("mono8", "bgr8")
    frame = SimpleNamespace(image=_pixels(message.rgb), depth=None, right=None, baseline=None)
    assert frame.image.shape[:2] == (info.height, info.width)
    frame.matrix = info.p.reshape(3, 4)[:, :3]
    if message.depth.data:
        second = _pixels(message.depth)
        assert second.shape[:2] == frame.image.shape[:2]
        assert message.depth.header.stamp == message.header.stamp
        # Only the encoding tells a depth map from a right image.
        if second.dtype == np.uint8:
            frame.right = second
            frame.baseline = info.p[3] / info.p[0] - second_info.p[3] / second_info.p[0]
            assert frame.baseline > 0
        else:
            frame.depth = second / 1000 if second.dtype == np.uint16 else second

    frame.key_points = message.key_points
    frame.pixels = np.array([(each.pt.x, each.pt.y) for each in frame.key_points]).reshape(-1, 2)
    assert ((frame.pixels >= 0) & (frame.pixels < (info.width, info.height))).all()
    assert len(message.points) in (0, len(frame.key_points))
    frame.descriptors = None
    if content := bytes(message.descriptors):
        rows, columns, opencv_type = struct.unpack("=3i", content[-12:])
        values = zlib.decompressobj().decompress(content)  # it passes the trailer in too
        dtype = {0: np.uint8, 5: np.float32}[opencv_type]  # its dictionary takes no others
        frame.descriptors = np.frombuffer(values, dtype).reshape(rows, columns)
    # Otherwise it would compute descriptors of its own.
    assert len(frame.key_points) == (0 if frame.descriptors is None else len(frame.descriptors))
    return frame


def _pixels(image):
    dtype = {"mono8": "u1", "bgr8": "u1", "16UC1": "u2", "32FC1": "f4"}[image.encoding]
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step).view(dtype)
    return rows.reshape(image.height, image.width, 3) if image.encoding == "bgr8" else rows
