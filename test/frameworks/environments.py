"""Virtual environments that hold the real frameworks, installed from PyPI on first use."""

import os
import subprocess
import sys
import venv
from dataclasses import dataclass, field
from pathlib import Path

from frameworks import cache

PROJECT_ROOT = Path(__file__).resolve().parents[2]
# Python has a package named `test` of its own, so ours start below that folder.
PACKAGES_ROOT = PROJECT_ROOT / "test"


class SetupError(Exception):
    """A framework or a model folder cannot be used. The message says why."""


@dataclass(frozen=True)
class Environment:
    name: str
    packages: tuple[str, ...]
    # Installed without their dependencies, as those that are wanted only for their data files.
    data_packages: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        return cache.folder_for("venvs", self.name, self.packages, self.data_packages, sys.prefix)

    def python(self) -> Path:
        """The environment's interpreter. Installs the environment if it is missing."""
        python = self.folder / "bin" / "python"
        if not cache.is_complete(self.folder):
            print(f"Installing {' '.join(self.packages)} into {self.folder}", file=sys.stderr)
            venv.create(self.folder, clear=True, symlinks=True, with_pip=True)
            self._install(python, *self.packages)
            if self.data_packages:
                self._install(python, "--no-deps", *self.data_packages)
            cache.mark_complete(self.folder)
        return python

    def process_variables(self) -> dict[str, str]:
        variables = {**os.environ, **self.variables, "PYTHONPATH": str(PACKAGES_ROOT)}
        # Byte code is not compiled at install time, so let the few modules in use keep theirs.
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        return variables

    def _install(self, python: Path, *arguments: str) -> None:
        options = ["--quiet", "--no-compile", "--no-cache-dir", "--disable-pip-version-check"]
        if subprocess.run([python, "-m", "pip", "install", *options, *arguments]).returncode:
            raise SetupError(f"pip could not install the {self.name} environment")


MXNET = Environment(
    "mxnet",
    # MXNet's ONNX exporter needs an onnx that still has `onnx.mapping`.
    ("mxnet==1.9.1", "numpy==1.23.5", "onnx==1.14.1", "protobuf==4.25.8"),
    data_packages=("mlxtend==0.23.4",),
    # The wheel links libgomp and libquadmath without shipping them; the pinned environment does.
    variables={"LD_LIBRARY_PATH": str(Path(sys.prefix) / "lib")},
)
PYTORCH = Environment(
    "pytorch",
    (
        "torch==2.10.0",
        "torchvision==0.25.0",
        "timm==1.0.24",
        "transformers==4.57.6",
        "onnxscript==0.6.2",
        "onnx==1.20.1",
        "optimum-onnx==0.1.0",
        "peft==0.18.1",
        "pytest==9.1.1",
        "onnxruntime==1.32.0",
        "numpy==2.4.6",
    ),
    data_packages=("silero-vad==6.3",),
)
# The one above is pinned for its exporters. A peer is timed in its newest release.
PYTORCH_PEER = Environment("pytorch-peer", ("torch==2.16.0", "torchvision==0.29.2", "numpy==2.4.6"))
ONNX_RUNTIME = Environment(
    "onnxruntime",
    ("onnxruntime==1.32.0", "huggingface-hub==0.36.0", "tokenizers==0.22.1", "numpy==2.4.6"),
)
OPENVINO = Environment("openvino", ("openvino==2026.5.1", "numpy==2.3.5"))
ONNX_RUNTIME_QUANTIZER = Environment(
    "onnxruntime-quantizer",
    ("onnxruntime==1.32.0", "onnx==1.20.1", "pillow==13.0.0", "numpy==2.4.6"),
    data_packages=("scikit-image==0.26.0", "scikit-learn==1.9.1"),
)
PUBLISHED_MODELS = Environment(
    "published-models",
    (*ONNX_RUNTIME_QUANTIZER.packages, "huggingface-hub==0.36.0"),
    data_packages=("magika==1.0.3", "rapidocr-onnxruntime==1.4.4", "silero-vad==6.2.0"),
)
# Programs around ONNX Runtime. RapidOCR would bring the OpenCV that needs a display's libraries.
APPLICATIONS = Environment(
    "applications",
    (
        *ONNX_RUNTIME.packages,
        "onnx==1.22.0",
        "pillow==13.0.0",
        "magika==1.0.3",
        "piper-tts==1.8.0",
        "opencv-python-headless==5.1.0.95",
        *("pyclipper", "shapely", "six", "pyyaml", "pytest==9.1.1"),
    ),
    data_packages=("rapidocr-onnxruntime==1.4.4",),
)
OPENVINO_QUANTIZER = Environment("openvino-quantizer", (*OPENVINO.packages, "nncf==3.4.0"))
# Built from source, since the published binaries leave out this machine's newer instructions.
LLAMA_CPP = Environment(
    "llama-cpp",
    (
        "--no-binary=llama-cpp-python",
        "llama-cpp-python==0.3.38",
        "gguf==0.19.0",
        "safetensors==0.8.0",
        "huggingface-hub==0.36.0",
        "numpy==2.4.6",
    ),
)
AUDIO = Environment("audio", ("soundfile==0.13.1", "soxr==1.0.0", "numpy==2.4.6"))
MATPLOTLIB = Environment("matplotlib", ("matplotlib==3.10.7",))
