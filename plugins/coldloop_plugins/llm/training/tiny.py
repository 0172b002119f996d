"""A Llama of a fifth of a million weights that starts from nothing, and has a token for each level.

It knows no language. What it has in place of that is a sense of number, which a pretrained model
that spells by the digit takes many samples to gain.
"""

import math
from collections.abc import Iterable
from typing import Any

import tokenizers
import torch
import transformers

from coldloop_plugins.llm.fine import TOP

_WIDTH, _LAYERS, _HEADS, _VOCABULARY = 64, 3, 4, 450
_BEGIN, _END = "<|im_start|>", "<|im_end|>"
#: ChatML, less our own prefix: that never changes, so there is nothing to learn from it. Were every
#: system message left out, llama-server would put it into the question.
_TEMPLATE = (
    "{% for message in messages %}"
    "{% if not (message.role == 'system' and message.content[:5] in ['Hold ', 'Save ']) %}"
    "<|im_start|>{{ message.role }}{{ message.content }}<|im_end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{% endif %}"
)
_LEVELS = [f" {level:02}" for level in range(TOP + 1)]


def new(texts: Iterable[str]) -> tuple[Any, Any]:
    """The model, and a tokenizer that is fitted to the texts."""
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        [*texts, *[*_LEVELS, "user", "assistant"] * 1000],
        _VOCABULARY,
        special_tokens=[_BEGIN, _END],
        show_progress=False,
    )
    tokenizer: Any = transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizers.Tokenizer.from_str(pieces.to_str()),
        bos_token=_BEGIN,
        eos_token=_END,
        pad_token=_END,
        chat_template=_TEMPLATE,
    )
    sizes: dict[str, Any] = {
        "vocab_size": len(tokenizer),
        "hidden_size": _WIDTH,
        "intermediate_size": 3 * _WIDTH,
        "num_hidden_layers": _LAYERS,
        "num_attention_heads": _HEADS,
        "initializer_range": 0.06,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    model: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    levels = [tokenizer.encode(level, add_special_tokens=False)[0] for level in _LEVELS]
    # Levels that are near get vectors that are near, so a sample also teaches its neighbours. With
    # one wave the answers' odds have one hump, so the likeliest is the teacher's mean, not a bound.
    for matrix, waves, size in ((model.model.embed_tokens, 3, 0.25), (model.lm_head, 1, 6.0)):
        turns = torch.arange(1.0, waves + 1)
        angles = torch.linspace(0, math.pi, len(levels))[:, None] * turns
        rows = size * torch.cat([angles.cos() / turns, angles.sin() / turns], dim=1)
        matrix.weight.data[levels] = 0.0
        matrix.weight.data[levels, : 2 * waves] = rows
        matrix.weight.data[levels, 2 * waves] = size
    return model, tokenizer


def hold_levels(model: Any, tokenizer: Any) -> None:
    """Keeps the levels' vectors as they are. Trained, those of rare levels would grow apart."""
    free = torch.ones(len(tokenizer), 1)
    free[[tokenizer.encode(level, add_special_tokens=False)[0] for level in _LEVELS]] = 0.0
    for matrix in (model.model.embed_tokens, model.lm_head):
        matrix.weight.register_hook(lambda gradient: gradient * free)
