"""Learning from past tasks: cases, forks, diffs and policy replay."""
