"""The kernels. Each file names its twin, which runs on the CPU."""
