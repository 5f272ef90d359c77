"""When an arm gets its verdict."""
