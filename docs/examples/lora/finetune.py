"""Teaches SmolLM2 the style of Python's manual with LoRA, in an arena of 100 MB.

Start it with torchrun, and each process takes its share of the text.
"""

import argparse
import os
from pydoc_data.topics import topics

import nncc
import peft
import torch
import transformers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=40)
arguments = parser.parse_args()
rank, ranks = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
if ranks > 1:
    torch.distributed.init_process_group("gloo")

tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
text = torch.tensor(tokenizer("\n".join(topics.values()), verbose=False).input_ids)
pages = text.unfold(0, 512, 512)[:, None]
held_out, *batches = ({"input_ids": page, "labels": page} for page in pages)

base = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
model = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"]))
with torch.no_grad():
    print(f"Held-out loss before: {model(**held_out).loss:.3f}")

optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-3)
scheduler = transformers.get_linear_schedule_with_warmup(optimizer, 2, arguments.steps)
trainer = nncc.torch.Trainer(model, optimizer, batches[0], memory_budget="100MB")
print(f"Arena: {trainer.plan.arena_bytes} bytes")
for step in range(arguments.steps):
    loss = trainer.step(**batches[(step * ranks + rank) % len(batches)])
    scheduler.step()
    print(f"Step {step + 1}: loss {loss:.3f}")
trainer.write_back()

if rank == 0:
    model.save_pretrained("adapter")
    tuned = peft.PeftModel.from_pretrained(model.unload(), "adapter")
    with torch.no_grad():
        print(f"Held-out loss after: {tuned(**held_out).loss:.3f}")
