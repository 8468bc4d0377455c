"""Writes a Llama model from Hugging Face as GGUF files, rounded by llama.cpp's own quantizer."""

import ctypes
import json
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

from frameworks.workers.protocol import Job, serve


def _write_floats(repository: str, path: Path) -> None:
    def read(file: str) -> bytes:
        return Path(hf_hub_download(repository, file)).read_bytes()

    config, tokenizer = json.loads(read("config.json")), json.loads(read("tokenizer.json"))["model"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, stored in safetensors.deserialize(read("model.safetensors")):
        bfloats = np.frombuffer(stored["data"], np.uint16).reshape(stored["shape"])
        weight = (bfloats.astype(np.uint32) << 16).view(np.float32)
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves.
            weight = (
                weight.reshape(-1, 2, half_head, weight.shape[1])
                .swapaxes(1, 2)
                .reshape(weight.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(job: Job, folder: Path) -> None:
    _write_floats(job["repository"], floats := folder / "f32.gguf")
    for kind in job["kinds"]:
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(
            bytes(floats), bytes(folder / f"{kind}.gguf"), ctypes.byref(settings)
        ):
            raise RuntimeError(f"llama.cpp could not write {kind}")
    floats.unlink()


if __name__ == "__main__":
    serve(convert)
