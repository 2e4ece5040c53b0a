"""The odometry while its tracks and landmarks stay on the GPU."""
