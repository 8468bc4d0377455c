"""Measures a language model in nncc or in llama.cpp: its two speeds, or its perplexity."""

import json
import sys
from typing import Protocol

import numpy as np

from frameworks.workers.protocol import Job, import_nncc
from frameworks.workers.timing.loop import latencies

_CONTEXT, _PROMPT, _BEFORE_ANSWER, _ANSWER, _PASSAGE = 2048, 512, 128, 64, 512


class _Model(Protocol):
    def read(self, tokens: np.ndarray, start: int) -> np.ndarray:
        """Forgets what it has read from `start` on. Gives the last logits, or all."""


class _InNncc:
    def __init__(self, job: Job) -> None:
        self._instance, self._keep = (
            import_nncc(job).load(job["plan"]).instance(),
            int(not job["scores"]),
        )

    def read(self, tokens: np.ndarray, start: int) -> np.ndarray:
        self._instance.rewind_state(start)
        return self._instance.run(tokens[None], keep=self._keep)["logits"][0]


class _InLlamaCpp:
    def __init__(self, job: Job) -> None:
        import llama_cpp

        self._scores, self._logits_at = job["scores"], llama_cpp.llama_get_logits_ith
        self._model = llama_cpp.Llama(
            job["gguf"],
            n_ctx=_CONTEXT,
            n_threads=job["threads"],
            n_threads_batch=job["threads"],
            flash_attn=job["flash"],
            logits_all=job["scores"],
            verbose=False,
        )

    def read(self, tokens: np.ndarray, start: int) -> np.ndarray:
        model = self._model
        model.n_tokens = start
        model.eval(tokens.tolist())
        if self._scores:
            return model.scores[start : model.n_tokens]
        return np.ctypeslib.as_array(self._logits_at(model.ctx, -1), (1, model.n_vocab()))


def _perplexity(model: _Model, prose: np.ndarray) -> float:
    surprises = []
    for passage in prose.reshape(-1, _PASSAGE):
        logits = model.read(passage, 0)[:-1]
        logits = logits - logits.max(axis=1, keepdims=True)
        surprises.append(
            np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(_PASSAGE - 1), passage[1:]]
        )
    return float(np.exp(np.mean(surprises, dtype=np.float64)))


def _rates(model: _Model, prose: np.ndarray, seconds: float) -> dict[str, float]:
    """In tokens a second."""

    def answer(start: int) -> float:
        def run() -> None:
            for position in range(start, start + _ANSWER):
                model.read(prose[position : position + 1], position)

        model.read(prose[:start], 0)
        return 1e3 * _ANSWER / latencies(run, seconds)["median_ms"]

    prompt_ms = latencies(lambda: model.read(prose[:_PROMPT], 0), seconds)["median_ms"]
    return {
        "prompt": 1e3 * _PROMPT / prompt_ms,
        "early": answer(_BEFORE_ANSWER),
        "late": answer(_CONTEXT - _ANSWER),
    }


def main() -> None:
    job = json.load(sys.stdin)
    model, prose = _InNncc(job) if "plan" in job else _InLlamaCpp(job), np.load(job["prose"])
    print(
        json.dumps(
            _perplexity(model, prose) if job["scores"] else _rates(model, prose, job["seconds"])
        )
    )


if __name__ == "__main__":
    main()
