"""From a visitor's features to a group."""
