"""Files of raw events: checked, gathered by visitor, and made into a dataset or a history."""
