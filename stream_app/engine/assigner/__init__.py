"""Third stage: visitors get groups and arms, rewards are joined, and windows close into tallies."""
