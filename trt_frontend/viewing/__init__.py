"""Results in Rerun, which is an optional extra."""

from trt_frontend.viewing.options import add_view, given_viewer
from trt_frontend.viewing.viewer import Viewer

__all__ = ["Viewer", "add_view", "given_viewer"]
