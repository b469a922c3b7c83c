"""CUDA memory, streams and graphs, which the TensorRT and ONNX Runtime GPU backends share."""
