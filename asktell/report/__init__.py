"""What happened in a study, as one page."""
