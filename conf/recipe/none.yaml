# For tasks that train nothing.
name: none
