"""Variables, bounds, and their encoding as the flat coordinates that algorithms move."""
