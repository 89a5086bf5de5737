"""Sessions, governed tools and the model loop."""
