"""The same agent in each peer. These modules run in an environment that has the peers, and not Stewardry."""
