"""convert_model.py MODEL QUANTIZATION TARGET: download a SmolLM model, and write the GGUF file that llama.cpp serves.

conda-forge's llama.cpp has no converter, and the upstream one needs PyTorch.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

Kind = gguf.GGMLQuantizationType

# By the model's type: its architecture and its pre-tokenizer, as llama.cpp names them.
FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}


def tensors(file):
    """The bfloat16 tensors of a safetensors file, as float32."""
    content = np.memmap(file, mode="r")
    body = 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:body].tobytes()).items():
        if "shape" in entry:
            start, end = (body + offset for offset in entry["data_offsets"])
            upper_halves = np.asarray(content[start:end]).view(np.uint16)
            yield name, (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def describe(writer, config, tokenizer, pre_tokenizer):
    for field, key in {
        "block_count": "num_hidden_layers",
        "context_length": "max_position_embeddings",
        "embedding_length": "hidden_size",
        "feed_forward_length": "intermediate_size",
        "head_count": "num_attention_heads",
        "head_count_kv": "num_key_value_heads",
        "rope_freq_base": "rope_theta",
        "layer_norm_rms_eps": "rms_norm_eps",
        "bos_token_id": "bos_token_id",
        "eos_token_id": "eos_token_id",
    }.items():
        getattr(writer, f"add_{field}")(config[key])
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    types = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added
    }
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)


def precision(name, weights, quantization):
    """The embeddings are the output layer too, which suffers most from few bits."""
    if weights.ndim == 1:
        return Kind.F32
    return Kind.Q8_0 if "embed_tokens" in name else Kind[quantization]


def main(model, quantization, target):
    folder = Path(snapshot_download(model, allow_patterns=["config.json", "tokenizer.json", "model*.safetensors"]))
    config = json.loads((folder / "config.json").read_bytes())
    architecture, pre_tokenizer = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    describe(writer, config, json.loads((folder / "tokenizer.json").read_bytes()), pre_tokenizer)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weights in (each for file in sorted(folder.glob("model*.safetensors")) for each in tensors(file)):
        if heads := rotated.get(name.split(".")[-2]):  # llama.cpp interleaves the two halves of each head
            weights = weights.reshape(heads, 2, -1, weights.shape[-1]).transpose(0, 2, 1, 3).reshape(weights.shape)
        kind = precision(name, weights, quantization)
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
