"""Second stage: a partition drops repeats, reads features and histories, and calls its assigner."""
