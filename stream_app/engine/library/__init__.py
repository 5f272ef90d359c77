"""The assigner and the learner for Python callers, replay and simulation."""
