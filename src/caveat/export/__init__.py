"""A fitted model as a torch module, or as an ONNX file."""
