"""Images and embeddings: reading, splitting and preparing them."""
