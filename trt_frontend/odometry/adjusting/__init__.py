"""The solver of a window's bundle adjustment."""
