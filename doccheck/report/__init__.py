"""Shows results: on a terminal, and in the formats that other programs read."""
