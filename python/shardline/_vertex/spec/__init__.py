"""What a CustomJob says, and the files that it needs."""
