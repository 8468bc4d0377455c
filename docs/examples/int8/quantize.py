"""Takes a PyTorch network through ONNX to an int8 plan, and compares the two."""

import nncc
import torch
from torch import nn


def block(channels: int, filters: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(channels, filters, 3, 2, 1), nn.BatchNorm2d(filters), nn.ReLU())


torch.manual_seed(0)
layers = [block(3, 32), block(32, 64), block(64, 128), nn.Conv2d(128, 10, 1)]
model = nn.Sequential(*layers).eval()
image = torch.rand(1, 3, 96, 96)
torch.onnx.export(
    model, (image,), "model.onnx", input_names=["image"], output_names=["scores"], dynamo=False
)

# Any iterable of batches will do, such as a DataLoader's. Use real samples for a real model.
samples = (torch.rand(8, 3, 96, 96) for _ in range(4))
plan = nncc.compile("model.onnx", "int8.plan", calibrate=samples)
print(plan.summary)

# The plan reads and writes PyTorch's tensors where they lie.
with torch.no_grad():
    expected = model(image)
actual = torch.empty_like(expected)
plan.run(image, out={"scores": actual})
print(f"Relative error against PyTorch: {(actual - expected).norm() / expected.norm():.4f}")
