"""Adaptive A/B/n tests on Kafka, with verdicts that stay valid while you watch."""
