"""The `serve` activity, which does for a call from outside what `plan` does for a model's."""
