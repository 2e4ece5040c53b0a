"""The `detector` node."""

from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import Image

from trt_frontend.detection.detector import Detector
from trt_frontend.detection.drawing import draw_detections
from trt_frontend.detection.parameters import DetectorParameters
from trt_frontend.ros.environment import optional_messages
from trt_frontend.ros.messages.detections import detections_to_msg, labels_to_msg, mask_image
from trt_frontend.ros.messages.sensors import image_to_msg
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.parameters import CameraNodeParameters
from trt_frontend.ros.transport.channels import Output
from trt_frontend.ros.transport.subscriptions import LATCHED, beside
from trt_frontend.synchronizer import Bundle


class DetectorNode(FrontendNode[CameraNodeParameters]):
    """Publishes the `detections` in each camera's `image`."""

    main_output = "{camera}detections"

    def __init__(self, node_name: str | None = None, **options: Any) -> None:
        sets = CameraNodeParameters, DetectorParameters
        super().__init__(node_name or "detector", *sets, **options)

    def load(self) -> None:
        types = optional_messages("vision_msgs")  # before minutes of building
        self.open_stage(Detector, DetectorParameters)
        self.processor.detect(np.zeros((64, 64), np.uint8))

        def below(prefix: str, name: str, kind: type, qos: Any = None) -> Output:
            return self.create_output(kind, beside(self, f"{prefix}detections", name), qos)

        groups, array = self.options.camera_groups, types.Detection2DArray
        self._boxes = {
            p: self.create_output(array, f"{p}detections") for p in self.options.prefixes
        }
        self._masks = {prefix: below(prefix, "mask", Image) for prefix in self._boxes}
        self._overlays = {first: below(first, "image", Image) for first, *_ in groups}
        self._labels = [below(first, "labels", types.LabelInfo, LATCHED) for first, *_ in groups]
        self.get_logger().info(f"configured: layout {self.processor.layout} with {self.backend}")

    def subscribe(self) -> None:
        labels = labels_to_msg(
            self.processor.class_names, self.processor.parameters.score_threshold
        )
        for prefixes, output in zip(self.options.camera_groups, self._labels, strict=True):
            output.send(labels)
            self.open_inputs(partial(self._detect, prefixes)).images(prefixes, self.options)

    def _detect(self, prefixes: tuple[str, ...], bundle: Bundle) -> None:
        images = {
            prefix: image for prefix in prefixes if (image := bundle.messages.get(f"{prefix}image"))
        }
        found = self.processor.detect_batch([image.frame() for image in images.values()])
        results = list(zip(images, images.values(), found, strict=True))
        # Extractors in this process are waiting, and messages take milliseconds to build.
        for prefix, image, detections in results:
            self._boxes[prefix].share(detections, image)
            self._masks[prefix].share(detections, image)
        for prefix, image, detections in results:
            if self._boxes[prefix].subscribers():
                self._boxes[prefix].send(detections_to_msg(detections, image.header))
            if self._masks[prefix].subscribers():
                self._masks[prefix].send(image_to_msg(mask_image(detections), image.header))
        if (overlay := self._overlays[prefixes[0]]).is_wanted:
            drawn = draw_detections(bundle.lead.frame().pixels, found[0])
            overlay.publish(image_to_msg(drawn, bundle.lead.header))
