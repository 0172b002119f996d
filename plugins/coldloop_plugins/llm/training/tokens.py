"""Samples as tokens, and the loss on their replies."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from coldloop_plugins.llm.training.samples import Sample

UNSCORED = -100


@dataclass(frozen=True)
class Tokens:
    prompt: list[int]
    reply: list[int]


def tokenise(tokenizer: Any, sample: Sample) -> Tokens:
    """The prompt is the one that a server makes of our request, with Qwen3's thinking off."""
    *asked, answer = sample.messages
    prompt = tokenizer.apply_chat_template(
        asked, add_generation_prompt=True, enable_thinking=False, tokenize=False
    )
    return Tokens(
        tokenizer.encode(prompt, add_special_tokens=False),
        [*tokenizer.encode(answer["content"], add_special_tokens=False), tokenizer.eos_token_id],
    )


def collate(batch: list[Tokens]) -> dict[str, torch.Tensor]:
    """Padding comes last, where causal attention never looks, so no mask is needed."""
    ids = [torch.tensor(each.prompt + each.reply) for each in batch]
    labels = [torch.tensor([UNSCORED] * len(each.prompt) + each.reply) for each in batch]
    return {
        "input_ids": pad_sequence(ids, batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=UNSCORED),
    }


def reply_loss(model: Any, batch: dict[str, torch.Tensor], share_prefix: bool) -> torch.Tensor:
    """The mean over the replies' tokens. With `share_prefix`, a common opening is computed once."""
    ids, labels = batch["input_ids"], batch["labels"]
    first = int((labels != UNSCORED).any(0).int().argmax())
    shared, cache = 0, None
    if share_prefix:
        shared = int((ids == ids[0]).all(0)[: first - 1].cumprod(0).sum())
    if shared:
        cache = model(input_ids=ids[:1, :shared], use_cache=True, logits_to_keep=1).cache
        cache.batch_repeat_interleave(len(ids))
    logits = model(
        input_ids=ids[:, shared:-1],
        cache=cache,
        use_cache=cache is not None,
        logits_to_keep=ids.shape[1] - first,
    ).logits
    wanted = labels[:, first:]
    return cross_entropy(logits.flatten(0, 1).float(), wanted.flatten(), ignore_index=UNSCORED)
