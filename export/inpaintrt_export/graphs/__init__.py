"""The PyTorch modules that become ONNX graphs: the networks, and the weightless stages around the scene network."""
