"""What outlives a process: logs of rows, their index, and the store that they are saved to."""
