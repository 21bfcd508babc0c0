"""The live page. `live` is the bench behind it, and knows nothing of the web."""
