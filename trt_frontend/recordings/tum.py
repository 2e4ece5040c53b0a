"""The colour images of TUM RGB-D sequences."""

import re
from pathlib import Path

from trt_frontend.errors import RecordingError
from trt_frontend.imaging.camera import Camera
from trt_frontend.recordings.files import FileRecording, ShotFiles
from trt_frontend.recordings.recording import Recording
from trt_frontend.recordings.text import read_lines

# Sequences carry no calibration. These are the published fx, fy, cx, cy and distortion of the
# three Kinects; the third one's images are already undistorted.
_KINECTS = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), (0.0, 0.0, 0.0, 0.0, 0.0)),
}


def open_tum(path: Path) -> Recording | None:
    index = path / "rgb.txt"
    if not index.is_file():
        return None
    shots = []
    for line in read_lines(index):
        cells = line.text.split()
        if len(cells) != 2:
            raise line.error("a time in seconds and a file name")
        shots.append(ShotFiles(line.stamp_ns(cells[0], 10**9), cells[1]))
    if not shots:
        raise RecordingError(f"{index} lists no images; restore it from the data set")
    return FileRecording(path, shots, _camera(f"{path.name} {path.resolve().name}"))


def _camera(folder_name: str) -> Camera | None:
    match = re.search(r"(?:freiburg|\bfr)([123])(?!\d)", folder_name.lower())
    if match is None:
        return None
    (fx, fy, cx, cy), distortion = _KINECTS[match[1]]
    return Camera(640, 480, [fx, 0, cx, 0, fy, cy, 0, 0, 1], distortion)
