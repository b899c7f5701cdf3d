"""What is found across runs: leaderboards, MAUVE, the fragile region, the human figures."""
