"""From labelled images to sharded TFRecords to a trained TensorFlow classifier."""
