"""Last stage: tallies become plans, verdicts, health alerts and status."""
