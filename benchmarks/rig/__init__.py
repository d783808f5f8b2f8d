"""What the benchmarks of speed, waiting and scaling share: the work, the model, the servers and the meters."""
