"""One module for each family of datasets, named as its plugins' names start."""
