"""What follows from a run's spec: what it trains, when it is scored, and what it costs."""
