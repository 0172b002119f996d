"""The settings of a fine-tuning run."""

from dataclasses import dataclass

_ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """The defaults are those of the paper's appendix G."""

    #: Empty for a small model that starts from nothing. All of that is trained, with no adapter.
    model: str
    rank: int = 8
    alpha: int = 0
    dropout: float = 0.0
    modules: tuple[str, ...] = _ATTENTION
    #: The share of the layers that get an adapter, counted from the last.
    depth: float = 1.0
    learning_rate: float = 3e-4
    batch: int = 4
    accumulation: int = 8
    epochs: float = 50
    #: bfloat16, paged AdamW and activation checkpointing, where there is a GPU.
    large: bool = True


PRESETS = {
    "qwen3-8b": Preset(model="Qwen/Qwen3-8B", alpha=32, dropout=0.05),
    "llama-3.1-8b": Preset(model="meta-llama/Llama-3.1-8B-Instruct", alpha=16, dropout=0.1),
    # A CPU affords few steps, so each must count. The lower layers are spared the backward pass.
    "small": Preset(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        rank=16,
        alpha=32,
        dropout=0.0,
        modules=(*_ATTENTION, "gate_proj", "up_proj", "down_proj"),
        depth=0.6,
        learning_rate=1e-3,
        accumulation=1,
        epochs=1,
        large=False,
    ),
    "tiny": Preset(model="", learning_rate=3e-3, batch=128, accumulation=1, epochs=8, large=False),
}
