"""One frame's pose, against the window's landmarks."""
