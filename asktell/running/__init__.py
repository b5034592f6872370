"""`minimize`: the loop, its workers and its checkpoint."""
