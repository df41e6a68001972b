"""What a browser would show of a message's HTML."""
