"""A chat with SmolLM2, in an arena of 50 MB. The first start downloads and compiles the model."""

import sys
from pathlib import Path

import nncc
import numpy as np
from transformers import AutoTokenizer

MODEL, PLAN = "HuggingFaceTB/SmolLM2-135M-Instruct", Path("smollm2.plan")
LONGEST_ANSWER = 256


def load_plan() -> nncc.Plan:
    if PLAN.exists():
        return nncc.load(PLAN)
    from optimum.exporters.onnx import main_export

    main_export(MODEL, "smollm2", task="text-generation-with-past", do_validation=False)
    return nncc.compile("smollm2/model.onnx", PLAN, context=2048, weights="int8", state_type="f16")


def main() -> None:
    tokenizer, decoder = AutoTokenizer.from_pretrained(MODEL), load_plan().instance()
    messages: list[dict[str, str]] = []
    held: list[int] = []
    print("Ask something. Ctrl-D ends the chat.")
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True
        )["input_ids"]
        # The state still holds the start of the prompt, so only the rest is read.
        known = next(
            (i for i, pair in enumerate(zip(held, prompt, strict=False)) if pair[0] != pair[1]),
            len(held),
        )
        decoder.rewind_state(known)
        answer: list[int] = []
        try:
            while len(answer) < LONGEST_ANSWER and answer[-1:] != [tokenizer.eos_token_id]:
                logits = decoder.run({"input_ids": [answer[-1:] or prompt[known:]]})["logits"]
                answer.append(int(np.argmax(logits)))
        except nncc.ContextFull:
            print("(The context is full, so the chat starts again.)")
            messages, held = [], []
            continue
        held = prompt + answer[:-1]
        messages.append(
            {"role": "assistant", "content": tokenizer.decode(answer, skip_special_tokens=True)}
        )
        print(messages[-1]["content"], flush=True)


if __name__ == "__main__":
    main()
