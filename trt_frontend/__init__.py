"""Key points and descriptors for visual SLAM, on CUDA and TensorRT or on the CPU."""
