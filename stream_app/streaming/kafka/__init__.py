"""Connecting to a cluster, and its topics."""
