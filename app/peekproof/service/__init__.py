"""What the running service does: write, read, keep time, and share outcomes and links."""
