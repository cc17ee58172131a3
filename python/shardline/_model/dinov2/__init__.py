"""DINOv2, the default backbone: defined once, and built for Keras or for ONNX Runtime."""
