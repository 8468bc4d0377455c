"""The source model in ONNX Runtime, cut where the plan is."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nncc._description import Entry
from nncc._errors import DataError, Error

try:
    import onnx
    import onnxruntime
    from google.protobuf.message import DecodeError
except ImportError as error:
    raise Error("checking needs ONNX Runtime and onnx: pip install 'nncc[check]'") from error

_FATAL_ONLY = 4


def name_of(node: onnx.NodeProto) -> str:
    """What a plan's steps call it."""
    return node.name or node.output[0]


def reads_of(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from reads_of(inner)


class Reference:
    def __init__(self, path: Path, entry: Entry) -> None:
        self._folder = path.absolute().parent
        try:
            self._model = onnx.load(path, format="protobuf", load_external_data=False)
        except DecodeError:
            raise Error(f"'{path}' is not an ONNX file, which checking needs") from None
        graph = self._model.graph
        known = {each.name for each in graph.input}.union(*(node.output for node in graph.node))
        by_node = {node.name: node.output[0] for node in graph.node if node.output}
        for tensor in (*entry.inputs, *entry.outputs):
            if tensor.name not in known | by_node.keys():
                raise DataError(
                    f"the plan has '{tensor.name}', but '{path}' does not; is it its model?"
                )
        # The model's names for the plan's inputs, which may name nodes.
        self.aliases = {
            t.name: t.name if t.name in known else by_node[t.name] for t in entry.inputs
        }
        for tensor in entry.inputs:
            self._cut_at(self.aliases[tensor.name], tensor.dtype)
        self.producers = {name: node for node in graph.node for name in node.output if name}
        needed = self._prune(tensor.name for tensor in entry.outputs)
        weights = {initializer.name for initializer in graph.initializer}
        self.inputs = {each.name: each for each in graph.input if each.name in needed}
        self.required = [name for name in self.inputs if name not in weights]

    def run(self, inputs: Mapping[str, np.ndarray], outputs: Iterable[str]) -> dict[str, Any]:
        """Any tensors may be the outputs."""
        graph, names = self._model.graph, list(dict.fromkeys(outputs))
        del graph.output[:]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Its own rewrites would be one more suspect.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self._folder)
        )
        feed = {
            name: np.asarray(value, self.dtype_of(name))
            for name, value in inputs.items()
            if name in self.inputs
        }
        try:
            session = onnxruntime.InferenceSession(
                self._model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            return dict(zip(names, session.run(names, feed), strict=True))
        except Exception as error:  # Its classes have no base of their own.
            raise Error(f"ONNX Runtime cannot run the model on these inputs: {error}") from error

    def dtype_of(self, name: str) -> np.dtype:
        return onnx.helper.tensor_dtype_to_np_dtype(self.inputs[name].type.tensor_type.elem_type)

    def _cut_at(self, name: str, dtype: np.dtype) -> None:
        graph = self._model.graph
        for node in graph.node:
            if name in node.output:
                node.output[list(node.output).index(name)] = f"{name} (unused)"
                kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
                graph.input.append(onnx.helper.make_tensor_value_info(name, kind, None))

    def _prune(self, outputs: Iterable[str]) -> set[str]:
        """Drops what those do not need, and the stated shapes, which `--shape` may override."""
        graph, needed, pending = self._model.graph, set(), list(outputs)
        while pending:
            if (name := pending.pop()) not in needed:
                needed.add(name)
                pending += reads_of(self.producers[name]) if name in self.producers else ()
        needed.discard("")
        for index in reversed(range(len(graph.node))):
            if needed.isdisjoint(graph.node[index].output):
                del graph.node[index]
        for index in reversed(range(len(graph.input))):
            graph.input[index].type.tensor_type.ClearField("shape")
            if graph.input[index].name not in needed:
                del graph.input[index]
        del graph.value_info[:]
        self.producers = {name: node for node in graph.node for name in node.output if name}
        return needed
