"""Images and embeddings: reading, splitting, preparing and caching them."""
