"""What a run tells of itself: its result, its report and TensorBoard's files."""
