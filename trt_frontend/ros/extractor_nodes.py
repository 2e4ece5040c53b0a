"""The `orb` and `superpoint` nodes."""

from typing import Any

import numpy as np
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, PointCloud2

from trt_frontend.backend.frames import Frame
from trt_frontend.detection.masking import mask_out
from trt_frontend.features.drawing import draw_features
from trt_frontend.features.orb.extractor import OrbExtractor
from trt_frontend.features.orb.parameters import OrbParameters
from trt_frontend.features.superpoint.extractor import SuperPointExtractor
from trt_frontend.features.superpoint.parameters import SuperPointParameters
from trt_frontend.imaging.portable import Pixels
from trt_frontend.ros.camera_input import CameraInput
from trt_frontend.ros.detection_feed import DetectionFeed
from trt_frontend.ros.image_sources import Picture
from trt_frontend.ros.messages import features_to_msg, image_to_msg
from trt_frontend.ros.parameters import MaskingParameters
from trt_frontend.ros.processor_node import ProcessorNode
from trt_frontend.ros.subscriptions import beside


class ExtractorNode(ProcessorNode):
    other_parameter_sets = (MaskingParameters,)

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        super().__init__(node_name, **options)
        self._masking = self.read_parameters(MaskingParameters)
        self._feeds: list[DetectionFeed] = []
        self._clouds: list[Publisher] = []
        self._overlay: Publisher = None

    def warm_up(self, image: Pixels) -> None:
        self.processor.extract(image)

    def load(self) -> None:
        super().load()
        self._masking = self.read_parameters(MaskingParameters)
        self._clouds = [self.create_output(PointCloud2, f"{p}features") for p in self.prefixes]
        self._overlay = self.create_output(Image, beside(self, "features", "image"))
        self.get_logger().info(f"configured: {self.processor.descriptor_kind} with {self.backend}")

    def start(self) -> None:
        with self.intake:
            if self._masking.masking != "none":
                self._feeds = [
                    DetectionFeed(self, prefix, self._masking) for prefix in self.prefixes
                ]
            super().start()

    def stop(self) -> None:
        with self.intake:
            super().stop()
            while self._feeds:
                self._feeds.pop().close()

    def poll(self) -> None:
        with self.intake:
            super().poll()
            for feed in self._feeds:
                feed.refresh()

    def change_live(self, changes: dict[str, Any]) -> None:
        super().change_live(changes)
        own = {name: value for name, value in changes.items() if name in self._masking.settings()}
        self._masking = self._masking.with_live_changes(own)

    def process(self, views: list[tuple[CameraInput, Picture]]) -> None:
        results = []
        for side, (camera, picture) in enumerate(views):
            frame = picture.frame()
            features = self.processor.extract(frame, self._mask(side, camera, picture))
            cloud = features_to_msg(features, picture.header, camera.camera_for(frame))
            results.append((frame, features, cloud))
        # Only now, so that a pair comes out whole or not at all.
        for publisher, (_, _, cloud) in zip(self._clouds, results, strict=False):
            publisher.publish(cloud)
        if self._overlay.get_subscription_count():
            frame, features, cloud = results[0]
            self._overlay.publish(image_to_msg(draw_features(frame.pixels, features), cloud.header))

    def _mask(self, side: int, camera: CameraInput, picture: Picture) -> Frame | Pixels | None:
        fixed, masking = camera.mask_for(picture.frame()), self._masking
        detections = self._feeds[side].detections_for(picture) if self._feeds else None
        if not detections:
            return fixed
        use_masks = masking.masking == "masks"
        keep = mask_out(detections, masking.masked_classes, masking.mask_margin_px, use_masks)
        return np.minimum(keep, fixed.pixels) if fixed else keep


class OrbNode(ExtractorNode):
    default_name, parameter_set, processor_type = "orb", OrbParameters, OrbExtractor


class SuperPointNode(ExtractorNode):
    default_name, parameter_set = "superpoint", SuperPointParameters
    processor_type = SuperPointExtractor
