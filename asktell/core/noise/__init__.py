"""Finding noise, and giving a recommendation an honest value in spite of it."""
