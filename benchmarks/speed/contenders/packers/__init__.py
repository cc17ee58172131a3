"""Other ways to pack."""
