"""Fetch the speech model that the voice tests use: `python tests/plugins/voice/fetch_model.py`.

This puts OpenAI's own whisper-tiny weights into faster-whisper's format. CTranslate2's converter
would do the same, but needs PyTorch and Transformers.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

TARGET = Path(__file__).parents[3] / ".cache" / "whisper-tiny"
FILES = ["config.json", "generation_config.json", "model.safetensors", "tokenizer.json"]


class Weights:
    def __init__(self, file):
        data = file.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        self._index, self._data = json.loads(data[8:start]), memoryview(data)[start:]

    def __getitem__(self, name):
        entry = self._index[f"model.{name}"]
        assert entry["dtype"] == "F32"
        values = np.frombuffer(self._data[slice(*entry["data_offsets"])], np.float32)
        return values.reshape(entry["shape"]).copy()

    def linear(self, spec, *names):
        """Several projections are fused into one. Those of keys have no bias."""
        weights = [self[f"{name}.weight"] for name in names]
        biases = [
            np.zeros(len(weight), np.float32) if name.endswith("k_proj") else self[f"{name}.bias"]
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def norm(self, spec, name):
        spec.gamma, spec.beta = self[f"{name}.weight"], self[f"{name}.bias"]

    def attention(self, spec, name, *groups):
        for linear, group in zip(spec.linear, (*groups, ["out"]), strict=True):
            self.linear(linear, *(f"{name}.{part}_proj" for part in group))
        self.norm(spec.layer_norm, f"{name}_layer_norm")

    def stack(self, spec, name):
        spec.position_encodings.encodings = self[f"{name}.embed_positions.weight"]
        self.norm(spec.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(spec.layer):
            prefix = f"{name}.layers.{number}"
            self.attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            if name == "decoder":
                self.attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
            self.linear(layer.ffn.linear_0, f"{prefix}.fc1")
            self.linear(layer.ffn.linear_1, f"{prefix}.fc2")
            self.norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")


def convert(source, target):
    config, generation = (json.loads((source / name).read_text()) for name in FILES[:2])
    weights = Weights(source / "model.safetensors")
    sizes = ("layers", "attention_heads")
    spec = WhisperSpec(*(config[f"{s}_{size}"] for s in ("encoder", "decoder") for size in sizes))
    weights.stack(spec.encoder, "encoder")
    weights.stack(spec.decoder, "decoder")
    weights.linear(spec.encoder.conv1, "encoder.conv1")
    weights.linear(spec.encoder.conv2, "encoder.conv2")
    embeddings = weights["decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    spec.register_vocabulary([tokenizer.id_to_token(i) for i in range(config["vocab_size"])])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copy(source / "tokenizer.json", target)


if __name__ == "__main__":
    if not TARGET.exists():
        TARGET.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=TARGET.parent) as scratch:
            source = snapshot_download(
                "openai/whisper-tiny", local_dir=scratch, allow_patterns=FILES
            )
            convert(Path(source), Path(scratch, "converted"))
            Path(scratch, "converted").rename(TARGET)
    print(TARGET)
