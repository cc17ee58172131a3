"""Training on Vertex AI. Needs the `vertex` extra, except for a dry run and on a replica."""
