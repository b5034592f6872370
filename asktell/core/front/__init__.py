"""Several objectives: the points that no other point beats in all of them."""
