"""CUDA, TensorRT and ONNX Runtime. No other part of the package imports them."""
