"""The commands, each in the module that is named for it or for its group. `main.py` lists them."""
