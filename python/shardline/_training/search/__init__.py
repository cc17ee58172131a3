"""--model auto: tries dearer models on a sample of the images, and keeps those that pay."""
