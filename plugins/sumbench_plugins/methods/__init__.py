"""One module for each family of methods, named as its plugins' names start."""
