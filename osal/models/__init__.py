"""A model is an encoder, an optional ReLU neck, and heads."""
