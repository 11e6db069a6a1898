"""What is assumed about the image."""
