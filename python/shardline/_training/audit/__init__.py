"""What a backbone's features say is wrong with a dataset."""
