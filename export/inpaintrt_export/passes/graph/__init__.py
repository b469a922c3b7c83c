"""Passes on an ONNX graph, which need no model source. Each returns how many sites it rewrote."""
