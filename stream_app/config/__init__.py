"""The TOML files that users write: an experiment, its tables, and the sources of raw events."""
