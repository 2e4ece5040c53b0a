"""The extractor nodes: one for each row of the table of extractors."""

import contextlib
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from sensor_msgs.msg import Image, PointCloud2

from trt_frontend.backend.cuda.frames import Frame
from trt_frontend.errors import CalibrationError, FrontendError
from trt_frontend.features.drawing import draw_features
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.features.rays import CudaRays
from trt_frontend.geometry.camera import Camera
from trt_frontend.results import Features
from trt_frontend.ros.messages.sensors import image_to_msg
from trt_frontend.ros.messages.wire import features_to_bytes
from trt_frontend.ros.nodes.base import FrontendNode
from trt_frontend.ros.nodes.calibration import Calibration
from trt_frontend.ros.nodes.inputs import Inputs
from trt_frontend.ros.nodes.masking import Masking, read_mask_files
from trt_frontend.ros.nodes.parameters import CameraNodeParameters, MaskingParameters
from trt_frontend.ros.transport.samples import Sample
from trt_frontend.ros.transport.subscriptions import beside
from trt_frontend.synchronizer import Bundle
from trt_frontend.tracking.observation import DeferredObservation, Observation


class _Camera(NamedTuple):
    calibration: Calibration
    masking: Masking


class ExtractorNode(FrontendNode[CameraNodeParameters]):
    """Publishes the `features` of each camera's `image`. `extractor` is a name in the table."""

    main_output = "{camera}features"

    def __init__(self, node_name: str | None = None, *, extractor: str, **options: Any) -> None:
        self._type = EXTRACTORS[extractor]
        sets = CameraNodeParameters, self._type.parameters, MaskingParameters
        super().__init__(node_name or extractor, *sets, **options)
        self._masking = self.read_parameters(MaskingParameters)

    def load(self) -> None:
        files = self.read_parameters(MaskingParameters).mask_file
        self._mask_files = read_mask_files(files, self.options)
        self.open_stage(self._type.create, self._type.parameters)
        width, height = getattr(self.processor.parameters, "image_size", (64, 64))
        self._like = self.processor.extract(np.zeros((height, width), np.uint8))
        self._deferred: WeakSet[Observation] = WeakSet()
        self.resources.callback(self._extract_deferred)
        self._masking = self.read_parameters(MaskingParameters)
        groups, prefixes = self.options.camera_groups, self.options.prefixes
        self._clouds = {p: self.create_output(PointCloud2, f"{p}features") for p in prefixes}
        on_gpu, most = self.processor.device == "cuda", self.processor.parameters.max_keypoints
        self._rays = {prefix: CudaRays(most) if on_gpu else Camera.rays for prefix in prefixes}
        self.resources.callback(self._rays.clear)
        self._overlays = {
            first: self.create_output(Image, beside(self, f"{first}features", "image"))
            for first, *_ in groups
        }
        self.get_logger().info(f"configured: {self.processor.descriptor_kind} with {self.backend}")

    def subscribe(self) -> None:
        self._cameras: dict[str, _Camera] = {}
        for prefixes in self.options.camera_groups:
            inputs = self.open_inputs(partial(self._extract, prefixes))
            calibrations = [Calibration(inputs, prefix) for prefix in prefixes]
            inputs.images(prefixes, self.options)
            for prefix, calibration in zip(prefixes, calibrations, strict=True):
                masking = Masking(inputs, prefix, self._masking, self._mask_files.get(prefix))
                self._cameras[prefix] = _Camera(calibration, masking)

    def poll(self) -> None:
        for camera in self._cameras.values():
            camera.masking.poll()

    def change_live(self, changes: dict[str, Any]) -> None:
        super().change_live(changes)
        own = {name: value for name, value in changes.items() if name in self._masking.settings()}
        self._masking = self._masking.with_live_changes(own)

    def may_hurry(self) -> bool:
        return True

    def queue_frame(self, source: Inputs, bundle: Bundle) -> None:
        """A detector's worker, having completed a quick frame, goes on with it too."""
        is_quick = not self.hub.receiver.is_calling and self.is_quick()
        if is_quick and self.worker.busy.acquire(blocking=False):
            try:
                self.run_frame(source, bundle)
            finally:
                self.worker.busy.release()
        else:
            super().queue_frame(source, bundle)

    def _extract(self, prefixes: tuple[str, ...], bundle: Bundle) -> None:
        images = {p: image for p in prefixes if (image := bundle.messages.get(f"{p}image"))}
        frames = {prefix: image.frame() for prefix, image in images.items()}
        masks = {prefix: self._mask(prefix, image, bundle) for prefix, image in images.items()}
        heard = [prefix for prefix in images if self._clouds[prefix].subscribers()]
        # With no listener at all, diagnostics still show whether the extractor works, and how fast.
        is_wanted = heard or any(self._clouds[prefix].is_wanted for prefix in images)
        now = heard if is_wanted else list(images)
        found = dict(zip(now, self._features(now, frames, masks), strict=True))
        # All are made before any goes out, so that a pair comes out whole or not at all.
        cameras = {prefix: self._camera(prefix, frame) for prefix, frame in frames.items()}
        rays = {p: self._rays[p](lens, found[p].keypoints) for p in heard if (lens := cameras[p])}
        for prefix in heard:
            header = images[prefix].stamp_ns, images[prefix].frame_id
            self._clouds[prefix].send(features_to_bytes(found[prefix], *header, rays.get(prefix)))
        views = {
            p: Observation(found[p], cameras[p], frames[p], rays=rays.get(p))
            if p in found
            else self._defer(frames[p], masks[p], cameras[p])
            for p in images
        }
        for prefix, view in views.items():
            self._clouds[prefix].share(view, images[prefix])
        if (overlay := self._overlays[first := prefixes[0]]).is_wanted:
            drawn = draw_features(frames[first].pixels, views[first].features)
            overlay.publish(image_to_msg(drawn, bundle.lead.header))

    def _features(
        self, prefixes: list[str], frames: dict[str, Frame], masks: dict[str, Frame | None]
    ) -> list[Features]:
        if len(prefixes) < 2:
            # Where no other node could share a frame's upload, its bare pixels are quicker.
            is_alone = len(self.hub.outputs) == len(self._clouds) + len(self._overlays)
            extract = self.processor.extract
            return [
                extract(frames[p].pixels if is_alone else frames[p], masks[p]) for p in prefixes
            ]
        found = self.processor.extract_batch(map(frames.get, prefixes), map(masks.get, prefixes))
        return list(found)

    def _mask(self, prefix: str, image: Sample, bundle: Bundle) -> Frame | None:
        masking = self._cameras[prefix].masking
        fixed = masking.mask_for(image.frame())
        return self._masking.added_to(fixed, masking.detections_for(image, bundle))

    def _camera(self, prefix: str, frame: Frame) -> Camera | None:
        calibration = self._cameras[prefix].calibration
        try:
            return calibration.camera((frame.width, frame.height))
        except CalibrationError as error:
            self.health.problem(f"ignoring {calibration.topic.name}, so rays are NaN: {error}")
            return None

    def _defer(self, frame: Frame, mask: Frame | None, camera: Camera | None) -> Observation:
        """A node of this process gets the features if it asks, on its own thread."""
        extract = partial(self.processor.extract, frame, mask)
        self._deferred.add(view := DeferredObservation(extract, self._like, camera, frame))
        return view

    def _extract_deferred(self) -> None:
        """Frames that wait in other nodes' queues must not be lost when the extractor closes."""
        with contextlib.suppress(FrontendError):  # for whoever asks to report
            for view in list(self._deferred):
                _ = view.features
