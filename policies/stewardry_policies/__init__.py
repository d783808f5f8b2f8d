"""Pure decisions: facts in, a verdict out, and no I/O."""
