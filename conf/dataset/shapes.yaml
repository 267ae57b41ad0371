# Synthetic: one of six shapes on clutter, with a foreground mask. Needs no files.
name: shapes
