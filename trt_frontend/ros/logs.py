"""Send the library's log to the ROS log, under the name of the node at work."""

import logging
from contextvars import ContextVar
from typing import Any

from rclpy.logging import get_logger

_LONGEST_TEXT = 4000

node_logger: ContextVar[Any] = ContextVar("node_logger", default=None)


def as_text(text: str) -> str:
    """Names from messages and files must not steer a terminal, forge a log line or fill a disk."""
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2]} ... {text[-_LONGEST_TEXT // 2 :]}"
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "\n  | " if c == "\n" else repr(c)[1:-1] for c in text)


class _RosHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger = node_logger.get() or get_logger("trt_frontend")
        text = as_text(self.format(record))
        # rclpy allows each line of code only one severity.
        if record.levelno >= logging.ERROR:
            logger.error(text)
        elif record.levelno >= logging.WARNING:
            logger.warning(text)
        else:
            logger.info(text)


def forward_to_ros() -> None:
    library = logging.getLogger("trt_frontend")
    library.handlers = [_RosHandler()]
    library.propagate = False
    library.setLevel(logging.INFO)
