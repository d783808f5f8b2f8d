"""What the model is shown: a bounded window on the transcript, the working state, and its tools."""
