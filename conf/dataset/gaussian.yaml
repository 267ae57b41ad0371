# Seeded N(0, 1) images. They have no labels, so they serve proxies only.
name: gaussian
