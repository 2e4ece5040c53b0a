"""Bags, data-set folders, videos and the rendered sequence, behind one interface."""

from trt_frontend.recordings.recording import Recording, Shot, View

__all__ = ["Recording", "Shot", "View"]
