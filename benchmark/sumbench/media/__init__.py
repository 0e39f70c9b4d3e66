"""Raw videos and photos: their features, models to score them with, and their summaries."""
