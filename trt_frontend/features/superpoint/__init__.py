"""SuperPoint, from any of its common exports and checkpoints."""
