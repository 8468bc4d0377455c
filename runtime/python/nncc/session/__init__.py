"""ONNX Runtime's `InferenceSession`, on plans."""
