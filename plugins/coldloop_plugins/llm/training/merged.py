"""Writes a tuned Llama, with its adapter merged in, as one GGUF file for llama-server."""

import json
from pathlib import Path
from typing import Any

import gguf
import peft
import transformers

from coldloop_plugins.llm.training.presets import Preset


def write(folder: Path, preset: Preset, path: Path) -> None:
    """For `tiny` and for SmolLM2. Other models split their text in other ways."""
    source = preset.model or folder
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype="float32")
    if preset.model:
        model = peft.PeftModel.from_pretrained(model, folder).merge_and_unload()
    config, partial = model.config, path.with_suffix(".partial")
    file = gguf.GGUFWriter(partial, "llama")
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_block_count(config.num_hidden_layers)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _add_tokenizer(file, tokenizer, "smollm" if preset.model else "gpt-2")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        values = weight.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs of a head, and transformers its two halves.
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        rounded = preset.model and values.ndim == 2
        kind = gguf.GGMLQuantizationType["Q8_0" if rounded else "F32"]
        known = names.get_name(name, try_suffixes=[".weight"])
        file.add_tensor(str(known), gguf.quantize(values, kind), raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    partial.replace(path)


def _add_tokenizer(file: Any, tokenizer: Any, splitting: str) -> None:
    numbers, added = range(len(tokenizer)), tokenizer.added_tokens_decoder
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre(splitting)
    file.add_token_list(tokenizer.convert_ids_to_tokens(list(numbers)))
    file.add_token_types([gguf.TokenType["CONTROL" if n in added else "NORMAL"] for n in numbers])
    file.add_token_merges([" ".join(pair) for pair in merges])
    file.add_bos_token_id(tokenizer.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id)
    file.add_add_bos_token(False)
    file.add_chat_template(tokenizer.chat_template)
