"""Tables in and out: files and data frames, and what their cells mean."""
