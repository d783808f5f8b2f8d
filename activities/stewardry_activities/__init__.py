"""All the I/O of a task: the model, the tools and the journal."""
