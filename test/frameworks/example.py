"""A model on disk with inputs for it, and what its own framework makes of them."""

from dataclasses import dataclass
from pathlib import Path

from frameworks.nncc import shape_options
from frameworks.workers.protocol import Arrays, load_arrays


@dataclass(frozen=True)
class Example:
    model: Path
    inputs_file: Path
    expected_file: Path
    params: Path | None = None
    # Inner nodes to stop at; none means the model's own outputs.
    cut_at: tuple[str, ...] = ()
    # False where the model states its input shapes itself.
    needs_shapes: bool = True

    def inputs(self) -> Arrays:
        return load_arrays(self.inputs_file)

    def expected(self) -> Arrays:
        return load_arrays(self.expected_file)

    def compiler_options(self) -> list[str]:
        options = ["--params", str(self.params)] if self.params else []
        if self.needs_shapes:
            options += shape_options({name: value.shape for name, value in self.inputs().items()})
        for name in self.cut_at:
            options += ["--output", name]
        return options
