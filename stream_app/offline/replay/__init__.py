"""An experiment run on a log of visitors who were given arms at random."""
