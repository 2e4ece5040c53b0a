"""Files from the families' own exporters, compared with their own pre- and post-processing.

Only DETR has trained weights. The others are built from their configurations with random ones,
which shows that tensors and preparation are read rightly, and nothing about accuracy. Set
TRT_FRONTEND_EXPORTS to a folder to keep the files.
"""

import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import trt_frontend

torch = pytest.importorskip("torch")

WIDTH, HEIGHT = 192, 160
COMPARED = 12


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = Path(os.environ.get("TRT_FRONTEND_EXPORTS") or tmp_path_factory.mktemp("exports"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _quiet_and_repeatable(monkeypatch, tmp_path):
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLOv5_AUTOINSTALL", "false")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("YOLOV5_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def picture(width, height, stretch=(1, 1)):
    """Enlarged by whole factors, so that every bilinear resize gives the same pixels back."""
    coarse = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    image = cv2.resize(coarse, (width, height))
    return image.repeat(stretch[0], axis=1).repeat(stretch[1], axis=0)


def as_tensor(image):
    return torch.from_numpy(image[..., ::-1].copy()).permute(2, 0, 1)[None] / 255


def enliven(network, sample):
    """Fit the batch norms. Untrained, the signal dies away and every candidate scores the same."""
    norms = [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    network.eval()
    for norm in norms:
        norm.momentum = 1
        norm.weight.data.fill_(0.3)
        norm.train()
    with torch.no_grad():
        noise = torch.rand_like(sample) * sample.max()
        network(torch.cat([sample, sample.flip(2, 3), noise, noise.round(), sample / 8]))
    return network.eval()


def export(network, sample, path, **options):
    torch.onnx.export(network, sample, path, opset_version=17, dynamo=False, **options)
    return path


def detect_best(path, image, scores, **options):
    """Detect with a threshold in the widest gap near the reference's `COMPARED`th score."""
    ranked = np.sort(np.asarray(scores))[::-1][:COMPARED]
    assert len(ranked) >= 4
    count = 3 + np.argmax(-np.diff(ranked)[2:])
    threshold = float(ranked[count - 1 : count + 1].mean())
    detector = trt_frontend.Detector(path, score_threshold=threshold, device="cpu", **options)
    return detector, detector.detect(image), np.asarray(scores) > threshold


def assert_same(found, image, boxes, scores, class_ids):
    """Return, for each of the reference's rows, the index of ours."""
    boxes = np.asarray(boxes).clip(0, np.tile(image.shape[1::-1], 2))
    assert len(found.boxes) == len(boxes)
    distance = np.abs(boxes[:, None] - found.boxes).max(axis=2)
    order = (distance + 1e3 * np.abs(np.asarray(scores)[:, None] - found.scores)).argmin(axis=1)
    np.testing.assert_array_equal(found.class_ids[order], class_ids)
    np.testing.assert_allclose(found.boxes[order], boxes, atol=0.1)
    np.testing.assert_allclose(found.scores[order], scores, rtol=2e-3)
    return order


ULTRALYTICS = [
    ("yolov5n", {}, "yolov8"),
    ("yolov6n", {}, "yolov8"),
    ("yolov8n", {}, "yolov8"),
    ("yolov9t", {}, "yolov8"),
    ("yolo11n", {}, "yolov8"),
    ("yolo12n", {}, "yolov8"),
    ("yolo11n", {"dynamic": True}, "yolov8"),
    ("yolo11n", {"nms": True}, "yolov10"),
    ("yolov10n", {"nms": False}, "yolov10"),
    ("yolo26n", {"nms": False}, "yolov10"),
    ("yolo26n", {}, "yolov8"),
    ("yolov8n-pose", {}, "yolov8"),
    ("yolo26n-pose", {"nms": False}, "yolov10"),
    ("yolov8n-seg", {}, "yolov8_seg"),
    ("yolo11n-seg", {"nms": True}, "yolo26_seg"),
    ("yolo26n-seg", {"nms": False}, "yolo26_seg"),
    ("yolov8n-obb", {}, "yolov8_obb"),
    ("yolo11n-obb", {"nms": True}, "yolo26_obb"),
    ("yolo26n-obb", {"nms": False}, "yolo26_obb"),
    ("rtdetr-l", {}, "rtdetr"),
]


def export_name(config, options):
    return "_".join([config, *(f"{key}-{value}".lower() for key, value in options.items())])


@pytest.mark.parametrize(
    ("config", "options", "layout"), ULTRALYTICS, ids=[export_name(*c[:2]) for c in ULTRALYTICS]
)
def test_ultralytics_exports_give_its_predictors_results(exports, config, options, layout):
    ultralytics = pytest.importorskip("ultralytics")
    ultralytics.settings.update(sync=False)
    family = ultralytics.RTDETR if layout == "rtdetr" else ultralytics.YOLO
    size = [HEIGHT, HEIGHT] if layout == "rtdetr" else [HEIGHT, WIDTH]
    image = picture(*size, (2, 1)) if layout == "rtdetr" else picture(WIDTH, 128, (2, 2))
    model = family(f"{config}.yaml")
    # Heads start with biases that make every box huge and every score nearly zero.
    for name, bias in model.model.model[-1].named_parameters():
        if re.fullmatch(r"(one2one_)?cv2\.\d\.2\.bias", name):
            bias.data[:] = 1 - torch.arange(len(bias)) % (len(bias) // 4)
        elif re.fullmatch(r"(one2one_)?cv3\.\d\.2\.bias", name):
            bias.data.fill_(-2)
    letterboxed = np.pad(picture(WIDTH, 128), ((16, 16), (0, 0), (0, 0)), constant_values=114)
    enliven(model.model, as_tensor(picture(*size) if layout == "rtdetr" else letterboxed))
    written = model.export(format="onnx", imgsz=size, opset=17, conf=0.01, **options)
    path = exports / f"{export_name(config, options)}.onnx"
    path.write_bytes(Path(written).read_bytes())

    # Among oriented boxes it lets suppressed ones suppress others, so that step is left out.
    iou = 1.0 if layout == "yolov8_obb" else 0.5
    theirs = family(str(path)).predict(
        image, imgsz=size, conf=0.01, iou=iou, rect=False, verbose=False
    )[0]
    rows = theirs.obb if theirs.obb is not None else theirs.boxes
    detector, found, kept = detect_best(
        path, image, rows.conf, iou_threshold=iou, input_size=size[::-1]
    )
    assert detector.layout == layout
    order = assert_same(found, image, rows.xyxy[kept], rows.conf[kept], rows.cls[kept])
    assert [found.names[row] for row in order] == [theirs.names[int(n)] for n in rows.cls[kept]]
    if theirs.obb is not None:
        for (x, y, width, height, angle), corners in zip(
            found.oriented[order].tolist(), rows.xyxyxyxy[kept].numpy(), strict=True
        ):
            ours = cv2.boxPoints(((x, y), (width, height), np.degrees(angle)))
            assert np.abs(ours[:, None] - corners).max(axis=2).min(axis=1).max() < 0.1
    if theirs.masks is not None:
        # Theirs are at the network's size, and overlap. Here the best object owns a pixel.
        masks = theirs.masks.data[kept, 16:-16].numpy() > 0
        masks &= masks.cumsum(axis=0) == 1
        differing = masks != found.masks[order, ::2, ::2]
        # Theirs are cut at the corners of pixels and ours at the centres.
        for x1, y1, x2, y2 in (found.boxes // 2).astype(int).clip(0, [WIDTH - 1, 127] * 2):
            differing[:, [y1, y2], x1 : x2 + 1] = differing[:, y1 : y2 + 1, [x1, x2]] = False
        assert differing.sum() < 0.01 * masks.sum()


@pytest.mark.parametrize(
    ("config", "layout"), [("yolov5n", "yolov5"), ("segment/yolov5n-seg", "yolov5_seg")]
)
def test_yolov5_exports_give_its_own_results(exports, config, layout):
    package = pytest.importorskip("yolov5")
    from yolov5.models.yolo import DetectionModel
    from yolov5.utils.augmentations import letterbox
    from yolov5.utils.general import non_max_suppression, scale_boxes

    image = picture(WIDTH, 128, (2, 2))
    sample = as_tensor(letterbox(image, (HEIGHT, WIDTH), auto=False)[0])
    network = enliven(
        DetectionModel(Path(package.__file__).parent / f"models/{config}.yaml"), sample
    )
    network.model[-1].export = True
    path = export(network, sample, exports / f"{layout}_original.onnx")
    with torch.no_grad():
        table = network(sample)[0]
    rows = non_max_suppression(table, 1e-5, 0.5, nm=32 * (layout == "yolov5_seg"))[0]
    boxes = scale_boxes((HEIGHT, WIDTH), rows[:, :4], image.shape)
    detector, found, kept = detect_best(path, image, rows[:, 4], iou_threshold=0.5)
    assert detector.layout == layout
    assert_same(found, image, boxes[kept], rows[kept, 4], rows[kept, 5])


@pytest.mark.parametrize(("layout", "option"), [("yolox", "auto"), ("yolox_decoded",) * 2])
def test_yolox_exports_give_its_own_results(exports, layout, option):
    pytest.importorskip("yolox")
    from yolox.data.data_augment import preproc
    from yolox.models import YOLOPAFPN, YOLOX, YOLOXHead
    from yolox.utils import postprocess

    image = picture(WIDTH, 128, (2, 2))
    pixels, ratio = preproc(image, (HEIGHT, WIDTH))
    sample = torch.from_numpy(pixels)[None]
    network = enliven(YOLOX(YOLOPAFPN(0.33, 0.25), YOLOXHead(80, 0.25)), sample)
    with torch.no_grad():
        rows = postprocess(network(sample), 80, 1e-3, 0.5)[0]
    network.head.decode_in_inference = layout == "yolox_decoded"
    path = export(network, sample, exports / f"{layout}.onnx")
    scores = rows[:, 4] * rows[:, 5]
    detector, found, kept = detect_best(path, image, scores, iou_threshold=0.5, layout=option)
    assert detector.layout == layout
    assert_same(found, image, rows[kept, :4] / ratio, scores[kept], rows[kept, 6])


def best_class_of_each_query(boxes, scores):
    """These families list a query once for each of its classes; we keep the best."""
    order = np.argsort(-np.asarray(scores))
    return order[np.unique(np.asarray(boxes)[order], axis=0, return_index=True)[1]]


def test_an_rfdetr_export_gives_its_own_results(exports, tmp_path):
    rfdetr = pytest.importorskip("rfdetr")
    model = rfdetr.RFDETRNano(pretrain_weights=None, device="cpu", resolution=320)
    image = picture(320, 320, (2, 1))
    theirs = model.predict(image[..., ::-1].copy(), threshold=0)
    theirs = theirs[best_class_of_each_query(theirs.xyxy, theirs.confidence)]
    model.export(output_dir=str(tmp_path), verbose=False)
    path = exports / "rfdetr.onnx"
    path.write_bytes(next(tmp_path.glob("*.onnx")).read_bytes())
    detector, found, kept = detect_best(path, image, theirs.confidence)
    assert detector.layout == "rfdetr"
    assert_same(found, image, theirs.xyxy[kept], theirs.confidence[kept], theirs.class_id[kept])


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, pixel_values):
        outputs = self.model(pixel_values=pixel_values)
        return outputs.logits, outputs.pred_boxes


@pytest.mark.parametrize("family", ["RTDetr", "DFine"])
def test_transformers_exports_give_its_processors_results(exports, family):
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, f"{family}Config")(num_labels=80, decoder_layers=2)
    model = getattr(transformers, f"{family}ForObjectDetection")(config)
    processor = transformers.RTDetrImageProcessor(size={"width": WIDTH, "height": HEIGHT})
    image = picture(WIDTH, HEIGHT)
    sample = processor(image[..., ::-1].copy(), return_tensors="pt").pixel_values
    for head in model.model.decoder.class_embed:
        head.bias.data.fill_(-6)
    network = enliven(LogitsAndBoxes(model), sample)
    with torch.no_grad():
        rows = processor.post_process_object_detection(model(sample), 0, [(HEIGHT, WIDTH)])[0]
    best = best_class_of_each_query(rows["boxes"], rows["scores"])
    boxes, scores, labels = (rows[key][best] for key in ("boxes", "scores", "labels"))
    path = export(network, sample, exports / f"{family.lower()}_transformers.onnx")
    detector, found, kept = detect_best(path, image, scores)
    assert detector.layout == "rtdetr_logits"
    assert_same(found, image, boxes[kept], scores[kept], labels[kept])


def count_people(boxes, label_file, image):
    """Labelled people matched one to one at IoU 0.5, by boxes given best first."""
    labels = np.loadtxt(label_file, ndmin=2)
    people = labels[labels[:, 0] == 0, 1:] * np.tile(image.shape[1::-1], 2)
    people = np.hstack([people[:, :2] - people[:, 2:] / 2, people[:, :2] + people[:, 2:] / 2])
    total = len(people)
    for box in boxes:
        sides = np.minimum(box[2:], people[:, 2:]) - np.maximum(box[:2], people[:, :2])
        shared = sides.clip(0).prod(axis=1)
        areas = (people[:, 2:] - people[:, :2]).prod(axis=1) + (box[2:] - box[:2]).prod()
        iou = shared / (areas - shared)
        if iou.max(initial=0) >= 0.5:
            people = np.delete(people, iou.argmax(), axis=0)
    return total - len(people)


def test_trained_detr_finds_the_people_in_coco(exports, data):
    transformers = pytest.importorskip("transformers")
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")
    path = export(LogitsAndBoxes(model).eval(), torch.zeros(1, 3, 640, 640), exports / "detr.onnx")
    detector = trt_frontend.Detector(path, score_threshold=0.3, device="cpu")
    assert detector.layout == "detr"

    photos = sorted((data / "coco-val32/images/val2017").iterdir())
    image = cv2.resize(cv2.imread(str(photos[0])), (640, 640))
    with torch.no_grad():
        outputs = model(**processor(image[..., ::-1].copy(), do_resize=False, return_tensors="pt"))
    rows = processor.post_process_object_detection(outputs, 0.3, [(640, 640)])[0]
    assert_same(detector.detect(image), image, rows["boxes"], rows["scores"], rows["labels"])

    people = 0
    for photo in photos:
        image = cv2.imread(str(photo))
        found = detector.detect(image)
        boxes = found.boxes[[name == "person" for name in found.names]]
        people += count_people(boxes, data / f"coco-val32/labels/val2017/{photo.stem}.txt", image)
    print(f"DETR finds {people} of 128 people")
    assert people >= 90
