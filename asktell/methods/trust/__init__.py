"""A model-based search inside a trust region."""
