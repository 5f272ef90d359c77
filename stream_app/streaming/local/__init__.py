"""A broker, a worker and a shop on this machine, for the demo and for trying things out."""
