"""Choosing the model, the images, the space and the recipe from the config."""
