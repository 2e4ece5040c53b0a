"""Sparse pyramidal Lucas-Kanade flow that ignores changes of brightness."""
