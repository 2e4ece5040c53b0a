"""Pixels and cameras: encodings, grey conversion, resizing, calibration."""
