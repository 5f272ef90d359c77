"""First stage: source records are checked, and packed for their visitors' partitions."""
