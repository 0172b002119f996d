"""Training of policies and language models. It needs the `train` or `finetune` extra."""
