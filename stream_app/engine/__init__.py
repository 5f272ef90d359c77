"""Intake, assigner and learner. No I/O happens here, and time is an argument."""
