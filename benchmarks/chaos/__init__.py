"""Tasks that move money, on workers and servers that keep dying. Start reading at `run.py`, then `judge.py`."""
