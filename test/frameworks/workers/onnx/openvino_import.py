"""Imports OpenVINO without letting it report on its use."""

import sys
from typing import Any


def import_openvino() -> Any:
    # Importing OpenVINO or NNCF sends usage statistics, unless that package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    return openvino
