"""One module for each family of metrics, named as its plugins' names start."""
