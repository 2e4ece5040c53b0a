"""The `orb` and `superpoint` nodes."""

from typing import Any, ClassVar

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2

from trt_frontend.features.drawing import draw_features
from trt_frontend.features.extractor import Extractor, ExtractorParameters
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.ros.camera_input import CameraInput
from trt_frontend.ros.camera_node import CameraNode
from trt_frontend.ros.image_sources import Picture
from trt_frontend.ros.messages import features_to_msg, image_to_msg
from trt_frontend.ros.subscriptions import beside


class ExtractorNode(CameraNode):
    """Keyword arguments are those of rclpy's `Node`."""

    default_name: ClassVar[str]
    parameter_set: ClassVar[type[ExtractorParameters]]
    extractor_type: ClassVar[Any]

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        super().__init__(node_name or self.default_name, self.parameter_set, **options)
        self._extractor: Extractor[Any] | None = None
        self._clouds: list[Publisher] = []
        self._overlay: Publisher = None

    def load(self) -> None:
        super().load()
        parameters = self.read_parameters(self.parameter_set)
        self._extractor = extractor = self.extractor_type(**parameters.as_dict())
        # Thresholds may have been set during a long build.
        self.change_live(self.read_parameters(self.parameter_set).as_dict())
        width, height = getattr(parameters, "image_size", (64, 64))
        extractor.extract(np.zeros((height, width), np.uint8))
        self._clouds = [self.create_output(PointCloud2, f"{p}features") for p in self.prefixes]
        self._overlay = self.create_output(Image, beside(self, "features", "image"))
        self.backend = extractor.backend
        self.get_logger().info(f"configured: {extractor.descriptor_kind} with {extractor.backend}")

    def unload(self) -> None:
        super().unload()
        if self._extractor:
            self._extractor.close()
        self._extractor, self._clouds, self._overlay = None, [], None

    def change_live(self, changes: dict[str, Any]) -> None:
        if extractor := self._extractor:
            extractor.update(**changes)

    def process(self, views: list[tuple[CameraInput, Picture]]) -> None:
        assert self._extractor  # frames are queued only while the node is active
        results = []
        for camera, picture in views:
            frame = picture.frame()
            features = self._extractor.extract(frame, camera.mask_for(frame))
            cloud = features_to_msg(features, picture.header, camera.camera_for(frame))
            results.append((frame, features, cloud))
        # Only now, so that a pair comes out whole or not at all.
        for publisher, (_, _, cloud) in zip(self._clouds, results, strict=False):
            publisher.publish(cloud)
        if self._overlay.get_subscription_count():
            frame, features, cloud = results[0]
            self._overlay.publish(image_to_msg(draw_features(frame.pixels, features), cloud.header))


class OrbNode(ExtractorNode):
    default_name, parameter_set, extractor_type = "orb", OrbParameters, OrbExtractor


class SuperPointNode(ExtractorNode):
    default_name, parameter_set = "superpoint", SuperPointParameters
    extractor_type = SuperPointExtractor
