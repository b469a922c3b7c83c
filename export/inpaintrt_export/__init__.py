"""Deploy forms, ONNX export, parity checks and the PyTorch backend."""
