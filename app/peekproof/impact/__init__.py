"""What a programme of experiments has gained."""
