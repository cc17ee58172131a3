"""Other loaders."""
