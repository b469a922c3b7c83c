"""Lowering an ONNX graph to FP16 or INT8, except where measurements show that it needs FP32."""
