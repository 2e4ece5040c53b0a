"""Small ROS 2 bags."""

import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

STORE = get_typestore(Stores.ROS2_HUMBLE)


def message(kind, second, *fields, nanosecond=7, frame_id="optical"):
    stamp = STORE.types["builtin_interfaces/msg/Time"](second, nanosecond)
    header = STORE.types["std_msgs/msg/Header"](stamp, frame_id)
    return STORE.types[f"sensor_msgs/msg/{kind}"](header, *fields)


def image(second, step=4, **header):
    return message("Image", second, 2, 4, "mono8", 0, step, np.full(8, second, np.uint8), **header)


def record(path, *entries, compression=None, **options):
    """Write (topic, message) entries in order; bytes stand for a damaged message."""
    writer = Writer(path, version=8, **options)
    if compression:
        writer.set_compression(*compression)
    with writer:
        connections = {}
        for time, (topic, content) in enumerate(entries, start=1):
            if topic not in connections:
                kind = content.__msgtype__
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            if not isinstance(content, bytes):
                content = STORE.serialize_cdr(content, content.__msgtype__)
            writer.write(connections[topic], time, content)
    return path
