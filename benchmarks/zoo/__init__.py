"""Models of many families, each against ONNX Runtime. `scripts/zoo` is the entry point."""
