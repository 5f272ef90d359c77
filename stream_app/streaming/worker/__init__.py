"""A worker process: the Faust agents that run the engine, and what keeps them going."""
