# Synthetic: one of six shapes on clutter, with a foreground mask. Needs no files.
name: shapes
classes: null  # the order of a model's logits, where it does not name them: a list, or a file of names
