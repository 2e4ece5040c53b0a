"""Print docs/parameters.md from the parameter classes."""

import json

from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.ros.parameters import CameraNodeParameters, MaskingParameters

INTRODUCTION = """# Parameters

<!-- Made by: python scripts/parameter_reference.py > docs/parameters.md -->

Each is a ROS parameter. Those of ORB, SuperPoint and the detector are also keyword arguments of
their classes. A **live** one changes at once, on the GPU too: use `ros2 param set`, or `update()`
in Python. The others are read when the node is configured. In ROS, `[""]` is the empty list."""
SECTIONS = {
    "Every node": CameraNodeParameters,
    "ORB": OrbParameters,
    "SuperPoint": SuperPointParameters,
    "Masking, in the orb and superpoint nodes": MaskingParameters,
    "Detector": DetectorParameters,
}


def main() -> None:
    print(INTRODUCTION)
    for title, parameters in SECTIONS.items():
        print(f"\n## {title}\n\n| Name | Default | Accepts | Meaning |\n|---|---|---|---|")
        for name, setting in parameters.settings().items():
            meaning = setting.description + (" **Live.**" if setting.live else "")
            print(
                f"| `{name}` | `{json.dumps(setting.default)}` | {setting.accepts()} | {meaning} |"
            )


if __name__ == "__main__":
    main()
