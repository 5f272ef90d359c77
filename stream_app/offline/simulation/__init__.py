"""An experiment run in a world whose truth is known."""
