"""Runs a model whose batch size is fixed on any number of batches."""

from collections.abc import Callable

import numpy as np

from frameworks.workers.protocol import Arrays


def split(samples: Arrays, size: int) -> list[Arrays]:
    count = len(next(iter(samples.values())))
    return [
        {name: value[start : start + size] for name, value in samples.items()}
        for start in range(0, count, size)
    ]


def run_all(run: Callable[[Arrays], Arrays], samples: Arrays, size: int) -> Arrays:
    results = [run(batch) for batch in split(samples, size)]
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}
