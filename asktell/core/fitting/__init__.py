"""What a least-squares fit needs beyond its search: robust losses and standard errors."""
