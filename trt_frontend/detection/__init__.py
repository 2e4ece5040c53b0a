"""Object detection, from whichever export the user has."""
