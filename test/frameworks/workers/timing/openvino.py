"""Times an ONNX model, or one in its own format, in OpenVINO."""

from frameworks.workers.onnx.openvino_import import import_openvino
from frameworks.workers.protocol import Arrays, Job
from frameworks.workers.timing.loop import Run, serve_timing

# Importing it and starting its plug-in are no part of loading a model.
core = import_openvino().Core()
core.get_versions("CPU")


def load(job: Job, inputs: Arrays) -> Run:
    model = core.read_model(job["model"])
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": job["threads"], "PERFORMANCE_HINT": "LATENCY"}
    # The default is bf16 where the processor has it.
    if not job.get("default_precision"):
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).values()


if __name__ == "__main__":
    serve_timing(load)
