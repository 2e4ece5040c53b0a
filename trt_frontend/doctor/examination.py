"""Which checks run, given what the earlier ones found."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trt_frontend.doctor import backends, models
from trt_frontend.doctor.findings import Check, Finding
from trt_frontend.doctor.gpu import check_gpu
from trt_frontend.doctor.isolation import PATIENCE_S, isolated
from trt_frontend.doctor.middleware import check_ros
from trt_frontend.doctor.recording.report import check_recording
from trt_frontend.doctor.remedies import Setup
from trt_frontend.doctor.software import software_checks
from trt_frontend.doctor.topic import check_topic
from trt_frontend.features.extractors import EXTRACTORS
from trt_frontend.recordings import Recording

_PLACES = {"cpu": "CPU", "cuda": "GPU"}
_TRACKED_FRAMES, _TWIN_FRAMES = 3, 12
_NETWORK_FRAMES = {"cpu": 5, "cuda": 30}
# A small board's CPU may need minutes for the whole sequence.
_SEQUENCE_PATIENCE_S = 900.0


class Examination:
    """`device` "cuda" makes a missing GPU a failure, and "cpu" leaves the GPU alone."""

    def __init__(self, report: Callable[[Finding], None], device: str = "auto") -> None:
        self.findings: list[Finding] = []
        self._report, self._device, self._setup = report, device, Setup.here()

    def installation(self, *, full: bool = False) -> None:
        """For the `full` test, ROS is needed, and so is any GPU that the machine has."""
        setup = self._setup
        self._run(*software_checks(setup))
        if self._device != "cpu":
            for finding in isolated(Check("GPU", check_gpu, (setup,), setup.driver())):
                needed = self._device == "cuda" or (full and finding.status == "gap")
                self._add(finding, needed)
        for finding in isolated(Check("ROS", check_ros, (setup,), setup.ros())):
            self._add(finding, full and finding.subject == "ROS")

        for device in dict.fromkeys(["cpu", self._best("CUDA")]):
            place, in_full = _PLACES[device], full and device == self._best("CUDA")
            compared = _TWIN_FRAMES if in_full else 1
            tracked = len(backends.ROOM) if in_full else _TRACKED_FRAMES
            orb, tracker = f"ORB, {place}", f"tracker, {place}"
            self._run(
                Check(orb, backends.check_extractor, (orb, "orb", compared, {"device": device})),
                Check(tracker, backends.check_tracker, (tracker, device, tracked)),
                patience_s=_SEQUENCE_PATIENCE_S if in_full else PATIENCE_S,
            )
        if self._has("onnx") and self._has("onnxruntime"):
            for device in dict.fromkeys(["cpu", self._best("TensorRT")]):
                name = "TensorRT engine" if device == "cuda" else "ONNX Runtime"
                tried = [backends.check_keypoint_network, *[backends.check_detector_network] * full]
                self._run(*(Check(name, check, (name, device)) for check in tried))

    def model(self, path: str) -> str:
        """Return its kind, which is empty if it was not recognised."""
        self._run(Check(Path(path).name, models.inspect_model, (path,)))
        return self.findings[-1].kind

    def topic(self, name: str, seconds: float) -> None:
        check = Check("topic", check_topic, (self._setup, name, seconds))
        self._run(check, patience_s=PATIENCE_S + seconds)

    def recording(self, open_recording: Callable[[], Recording], frames: int) -> None:
        """`open_recording` is called in another process, so it must pickle."""
        check = Check("recording", check_recording, (open_recording, frames))
        self._run(check, patience_s=_SEQUENCE_PATIENCE_S)

    def acceptance(self, paths: Sequence[str]) -> None:
        """Call after `installation`."""
        on_cuda, on_tensorrt = {"device": self._best("CUDA")}, self._best("TensorRT")
        working = {}
        for path in paths:
            if kind := self.model(path):
                # Recognising a matcher has already run it on the CPU, with a known answer.
                if kind == models.MATCHER and on_tensorrt == "cpu":
                    continue
                subject = f"{models.title_of(kind)}, {_PLACES[on_tensorrt]}"
                self._run(Check(subject, models.run_model, (subject, path, kind, on_tensorrt)))
                if self.findings[-1].status == "ok" and kind != models.MATCHER:
                    working[kind] = {"model": path, "device": on_tensorrt}
        if not self._has("ROS"):
            return
        self._nodes(dict.fromkeys(("orb", "tracker", "loop_closure"), on_cuda), len(backends.ROOM))
        if working:
            extractor = {} if working.keys() & EXTRACTORS.keys() else {"orb": on_cuda}
            self._nodes(extractor | working | {"tracker": on_cuda}, _NETWORK_FRAMES[on_tensorrt])

    def _nodes(self, nodes: dict[str, dict[str, Any]], count: int) -> None:
        check = Check("nodes", backends.check_nodes, (nodes, count))
        self._run(check, patience_s=_SEQUENCE_PATIENCE_S)

    def _has(self, subject: str) -> bool:
        return any(each.subject == subject and each.status == "ok" for each in self.findings)

    def _best(self, library: str) -> str:
        return "cuda" if self._has(library) else "cpu"

    def _run(self, *checks: Check, patience_s: float = PATIENCE_S) -> None:
        for finding in isolated(*checks, patience_s=patience_s):
            self._add(finding)

    def _add(self, finding: Finding, needed: bool = False) -> None:
        if needed and finding.status != "ok":
            finding = replace(finding, status="FAIL")
        self.findings.append(finding)
        self._report(finding)
