"""Answers a prompt with SmolLM2-135M-Instruct, or another Llama model with its chat format, in bfloat16.

    hf download HuggingFaceTB/SmolLM2-135M-Instruct --local-dir smol --exclude "onnx/*"
    python examples/generate_text.py smol "Why is the sky blue?"

The weights are mapped, and each product reads them where they lie. Decoding is greedy. Needs `tokenizers<1`.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import paddle_cy as pc
from paddle_cy.nn import functional as F

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
UNSUPPORTED = ("attention_bias", "mlp_bias", "rope_scaling", "rope_interleaved", "quantization_config")


class Llama:
    """A decoder, with the keys and values of up to `length` tokens."""

    def __init__(self, folder: Path, length: int) -> None:
        self.config = config = json.loads((folder / "config.json").read_bytes())
        rope = config.get("rope_parameters", config)
        if config["model_type"] != "llama" or any(map(config.get, UNSUPPORTED)) or "factor" in rope:
            raise ValueError(f"this needs a Llama model with none of {', '.join(UNSUPPORTED)}")
        if length > config["max_position_embeddings"]:
            raise ValueError(f"{length} tokens are more than the model's {config['max_position_embeddings']}")
        stored: dict[str, pc.Tensor] = pc.load(folder, mmap=True)
        self.weights = {name: weight.astype(pc.bfloat16, copy=False) for name, weight in stored.items()}
        self.groups, self.seen = config["num_key_value_heads"], 0
        self.width = width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        self.cache = pc.empty((config["num_hidden_layers"], 2, self.groups, length, width), pc.bfloat16)
        angles = pc.outer(pc.arange(length), rope["rope_theta"] ** -(pc.arange(0, width, 2) / width))
        self.cos = pc.stack([pc.cos(angles)] * 2, axis=1).astype(pc.float32)
        self.sin = pc.stack([-pc.sin(angles), pc.sin(angles)], axis=1).astype(pc.float32)

    def project(self, x: pc.Tensor, name: str) -> pc.Tensor:
        return x @ self.weights[f"{name}.weight"].T

    def normalize(self, x: pc.Tensor, name: str) -> pc.Tensor:
        wide = x.astype(pc.float32)
        size = pc.sqrt((wide * wide).mean(-1, keepdims=True) + self.config["rms_norm_eps"])
        return (wide / size).astype(pc.bfloat16) * self.weights[f"{name}.weight"]

    def rotate(self, x: pc.Tensor, now: slice) -> pc.Tensor:
        """[tokens, heads * width] to [heads, tokens, width] in float32, turned by each token's position."""
        halves = x.reshape(len(x), -1, 2, self.width // 2).transpose(1, 0, 2, 3)
        return (halves * self.cos[now] + halves[:, :, ::-1] * self.sin[now]).reshape(-1, len(x), self.width)

    def attend(self, x: pc.Tensor, name: str, cache: pc.Tensor, now: slice) -> pc.Tensor:
        count, keys, values = len(x), cache[0, :, : now.stop], cache[1, :, : now.stop]
        keys[:, now] = self.rotate(self.project(x, f"{name}.k_proj"), now)
        values[:, now] = self.project(x, f"{name}.v_proj").reshape(count, self.groups, -1).transpose(1, 0, 2)
        queries = self.rotate(self.project(x, f"{name}.q_proj"), now) * self.width**-0.5
        scores = queries.reshape(self.groups, -1, self.width) @ keys.mT  # a group's heads share their keys
        if count > 1:
            later = pc.arange(now.stop) > pc.arange(now.start, now.stop)[:, None]
            scores = pc.where(later, -pc.inf, scores.reshape(-1, count, now.stop)).reshape(scores.shape)
        mixed = (F.softmax(scores) @ values).reshape(-1, count, self.width).transpose(1, 0, 2)
        return self.project(mixed.astype(pc.bfloat16).reshape(count, -1), f"{name}.o_proj")

    def __call__(self, tokens: list[int]) -> pc.Tensor:
        """The logits of the token that follows these, and all that came before them."""
        now = slice(self.seen, self.seen + len(tokens))
        x = self.weights["model.embed_tokens.weight"][tokens]
        for layer, cache in enumerate(self.cache):
            name = f"model.layers.{layer}"
            x += self.attend(self.normalize(x, f"{name}.input_layernorm"), f"{name}.self_attn", cache, now)
            normal = self.normalize(x, f"{name}.post_attention_layernorm")
            gate, up = (self.project(normal, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
            x += self.project(F.silu(gate) * up, f"{name}.mlp.down_proj")
        self.seen = now.stop
        head = "lm_head" if "lm_head.weight" in self.weights else "model.embed_tokens"
        return self.project(self.normalize(x[-1], "model.norm").astype(pc.float32), head)


def generate(model: Llama, tokens: list[int], most: int) -> Iterator[int]:
    """The likeliest next token, one after another, until the model ends its answer."""
    endings = pc.asarray(model.config["eos_token_id"])
    for _ in range(most):
        tokens = [int(model(tokens).argmax())]
        if (endings == tokens[0]).any():
            return
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds config.json, tokenizer.json and the weights")
    parser.add_argument("prompt")
    parser.add_argument("-n", "--max-tokens", type=int, default=128, help="the longest answer (default 128)")
    arguments = parser.parse_args()
    if arguments.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    try:
        tokenizer = Tokenizer.from_buffer((arguments.folder / "tokenizer.json").read_bytes())
        prompt = tokenizer.encode(CHAT.format(arguments.prompt)).ids
        model = Llama(arguments.folder, len(prompt) + arguments.max_tokens)
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"cannot run {arguments.folder}: {type(error).__name__}: {error}")
    stream, times = DecodeStream(skip_special_tokens=True), []
    for token in generate(model, prompt, arguments.max_tokens):
        print(stream.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 1:
        print(f"{(times[-1] - times[0]) / (len(times) - 1) * 1e3:.1f} ms a token", file=sys.stderr)


if __name__ == "__main__":
    main()
