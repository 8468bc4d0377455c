"""Compares a plan with its source model in ONNX Runtime."""
