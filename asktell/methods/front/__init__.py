"""The search for a front: models of the objectives, and evolution."""
