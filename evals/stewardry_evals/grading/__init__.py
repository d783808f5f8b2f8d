"""Whether a trial has met its case, and how sure a rate is."""
