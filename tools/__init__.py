"""Development tools behind the commands in scripts/. They are not installed."""
