"""What both tasks stand on: plugins, keys, files, the training loop and statistics."""
