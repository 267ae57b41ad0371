# vitlab's own score, from shapes alone. It has no settings.
name: recommended
