"""Running CEL with exact numbers and strict comparisons.

The CEL library parses and checks an expression, and runs its functions for strings and times. It cannot be given other
operators, and its own take `'7' in [7]` for false and `100.1 - 20.2` for less than 79.9. So the tree is walked here.
"""
