"""Kafka: the topics, the Faust agents that run the engine, and what commands read and write."""
