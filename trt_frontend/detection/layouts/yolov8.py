"""YOLOv8, v9, 11, 12 and 13: a column of centre box and class scores for each candidate."""

from trt_frontend.detection.decoding import Decoding, Preparation
from trt_frontend.detection.evidence import Evidence
from trt_frontend.detection.layouts.layout import Layout, MismatchError, Reading
from trt_frontend.detection.layouts.metadata import declared_task, pose_class_count
from trt_frontend.detection.layouts.tables import COCO_CLASSES, Table, on_grid, only_table, probed


def read_table(evidence: Evidence, stored: Table, trailing: int = 0) -> Reading:
    """Users often append a Transpose to the export, so both orientations are read."""

    def signs(table: Table) -> tuple[bool, bool, bool]:
        classes = table.width - 4 - trailing
        gridded = on_grid(evidence, table.rows)
        return classes == evidence.class_count, classes == COCO_CLASSES, gridded

    choices = [table for table in (stored.turned(), stored) if table.width > 4 + trailing]
    if not choices:
        raise MismatchError(f"it needs at least {5 + trailing} values for each candidate")
    table = max(choices, key=lambda table: (sum(signs(table)), table.rows >= table.width))
    objection = None
    if not table.transposed and (
        not any(signs(table)) or (probed(evidence, table.columns(4)) == 1).all()
    ):
        objection = "its candidates are rows, as they are where the fifth value is an objectness"
    decoding = Decoding(
        boxes=table.columns(0, 4),
        box_format="centre",
        scores=table.columns(4, table.width - 4 - trailing),
        preparation=Preparation(),
        suppress=True,
    )
    return Reading(decoding, objection, on_grid(evidence, table.rows))


def read(evidence: Evidence) -> Reading:
    table = only_table(evidence)
    if declared_task(evidence) != "pose":
        return read_table(evidence, table)
    keypoint_values = table.rows - 4 - pose_class_count(evidence)
    if keypoint_values < 0:
        raise MismatchError("there are more class names than scores")
    return read_table(evidence, table, keypoint_values)


LAYOUT = Layout("yolov8", "Bx(4+C)xN", read, tasks=("detect", "pose"))
