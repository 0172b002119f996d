"""Training lives beside each controller. This package keeps an import path that scripts use."""
