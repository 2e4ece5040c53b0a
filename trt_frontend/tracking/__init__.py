"""Track ids, stereo and depth, and odometry."""
