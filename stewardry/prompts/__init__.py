"""Writing a request from what is stored of it.

The worker sends what `request.write` returns, and `show --prompt` calls it again on the same rows. So what it makes of
rows that a release has stored must never change: give new behaviour a new field in `PromptHead` or `Prompt`.
"""
