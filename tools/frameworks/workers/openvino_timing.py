"""Times an ONNX model in OpenVINO."""

import sys
from collections.abc import Callable

from tools.frameworks.workers.protocol import Arrays, Job
from tools.frameworks.workers.timing import serve_timing


def load(job: Job, inputs: Arrays) -> Callable[[], object]:
    # Importing OpenVINO sends usage statistics, unless that package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(job["model"])
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {
        "INFERENCE_NUM_THREADS": job["threads"],
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 where the processor has it.
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


if __name__ == "__main__":
    serve_timing(load)
