"""How many planted errors the checker catches, and how many true explanations it refuses."""
