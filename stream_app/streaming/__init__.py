"""The engine on Kafka. Here: what commands and workers alike read from the topics, and write to them."""
