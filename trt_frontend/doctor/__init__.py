"""Checks of an installation, a model or a topic. Each runs in a process of its own."""
