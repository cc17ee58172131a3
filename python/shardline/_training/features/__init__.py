"""A frozen backbone's features: computed once, kept, and used to fit a head."""
