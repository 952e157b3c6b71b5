"""Which fit runs when, and on how many cores. Nothing here needs Ray or a real clock."""
