"""How a model is to be trained, said once for nncc and for the framework that checks it."""

from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Recipe:
    loss: str | None = None
    freeze: tuple[str, ...] = ()
    # With none, there is one step, and its gradients are the result.
    optimizer: str | None = None
    momentum: float = 0
    weight_decay: float = 0
    betas: tuple[float, float] = (0.9, 0.999)
    epsilon: float = 1e-8
    learning_rate: float = 0.05
    batches: int = 1
    # How many batches' gradients an update averages.
    accumulate: int = 1

    def freezes(self, weight: str) -> bool:
        return any(fnmatchcase(weight, pattern) for pattern in self.freeze)

    def compiler_options(self) -> list[str]:
        options = ["--train", *(f"--freeze={pattern}" for pattern in self.freeze)]
        if self.loss:
            options += ["--loss", self.loss]
        if self.optimizer:
            options += ["--optimizer", self.optimizer, f"--weight-decay={self.weight_decay}"]
        if self.optimizer == "sgd":
            options += [f"--momentum={self.momentum}"]
        if self.optimizer == "adam":
            options += [f"--betas={self.betas[0]},{self.betas[1]}", f"--epsilon={self.epsilon}"]
        return options

    def runner_options(self) -> list[str]:
        return [f"--learning-rate={self.learning_rate}", f"--accumulate={self.accumulate}"]
