"""Users' files in, and stored results out."""
