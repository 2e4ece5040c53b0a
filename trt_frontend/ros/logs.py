"""Send the library's log to the ROS log, under the name of the node at work."""

import logging
from contextvars import ContextVar
from typing import Any

from rclpy.logging import get_logger

node_logger: ContextVar[Any] = ContextVar("node_logger", default=None)


class _RosHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger, text = node_logger.get() or get_logger("trt_frontend"), self.format(record)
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
