# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf>=0.19", "huggingface-hub>=1", "numpy>=2", "safetensors>=0.8"]
# ///
"""Downloads a SmolLM2 model and writes it as GGUF: `uv run convert_model.py MODEL OUT.gguf`."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download


def fetch(model, name):
    return Path(hf_hub_download(model, name)).read_bytes()


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, model, config):
    tokenizer = json.loads(fetch(model, "tokenizer.json"))
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(fetch(model, "tokenizer_config.json"))["chat_template"])


def add_weights(writer, model, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in sorted(safetensors.deserialize(fetch(model, "model.safetensors"))):
        # numpy has no bfloat16, which is the upper half of a float32.
        assert tensor["dtype"] == "BF16", name
        bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
        weights = bits.view(np.float32).reshape(tensor["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates a head's row i with row i + half; llama.cpp, with the next row.
            rows = np.arange(len(weights)).reshape(-1, 2, head_size // 2)
            weights = weights[rows.transpose(0, 2, 1).ravel()]
        stored = weights.astype(np.float16) if weights.ndim == 2 else weights
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def convert(model, target):
    config = json.loads(fetch(model, "config.json"))
    partial = target.with_suffix(".partial")  # So that an interrupted run leaves no half a model.
    writer = gguf.GGUFWriter(partial, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, model, config)
    add_weights(writer, model, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
