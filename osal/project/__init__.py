"""Projects: real images, with a person as the oracle."""
