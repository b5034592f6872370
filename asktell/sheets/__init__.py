"""A study's candidates as CSV for a person to fill in, and the results as they come back."""
