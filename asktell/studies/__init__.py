"""An optimizer that lives in a file, for labs, batch queues and other programs."""
