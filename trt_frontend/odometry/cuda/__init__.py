"""The odometry's work on the GPU. Each part names its twin, which runs on the CPU."""
