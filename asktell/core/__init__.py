"""The protocol and the books: what was asked, what came back, and what is reported."""
