"""Work on files and data frames, with no broker."""
