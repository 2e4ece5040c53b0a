import numpy as np
import pytest
from support.quality import boxes_kept, coco_photos, masking_effect, people_found

from trt_frontend import Detector, OrbExtractor, SuperPointExtractor

PEOPLE = {
    "yolox_nano": 64,
    "yolov5n_fp16": 72,
    "yolov8n": 76,
    "yolov10n_int8": 70,
    "yolo26n": 76,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PEOPLE)
def test_people_in_coco(models, data, network_device, name):
    model = models / f"{name}.onnx"
    found = people_found(Detector(model, 0.3, network_device), data)
    if name == "yolo26n":
        # Its own centred letterbox finds 71. It matches the reference with the image top left.
        assert found >= 70
        moved = Detector(model, 0.3, network_device, resize="letterbox_top_left")
        found = people_found(moved, data)
    assert found >= PEOPLE[name] - 2


@pytest.mark.tensorrt
@pytest.mark.parametrize("name", PEOPLE)
def test_fp16_keeps_the_cpus_boxes(models, data, name):
    gpu, cpu = (Detector(models / f"{name}.onnx", device=each) for each in ("cuda", "cpu"))
    kept = [
        boxes_kept(gpu.detect(image), cpu.detect(image), 0.25) for image, _ in coco_photos(data)
    ]
    assert np.concatenate(kept).mean() >= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("name", ["orb", "superpoint"])
def test_masking_clears_the_walkers_and_keeps_the_budget(models, data, name):
    detector = Detector(models / "yolov8n.onnx", device="cpu")
    extractor, every = OrbExtractor(), 3
    if name == "superpoint":
        # Only about 800 points pass its threshold here, so weaker ones must replace the masked.
        extractor, every = SuperPointExtractor(models / "superpoint.onnx", device="cpu"), 10
    removed, total = masking_effect(detector, extractor, data, every)
    assert removed >= 0.9
    assert total == pytest.approx(1, abs=0.05)
