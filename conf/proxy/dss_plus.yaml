# An approximation of DSS++: the ranks of DSS's two terms, added.
name: dss_plus
variant: intended  # the formula; released: what its public code computes
cache: true  # false: neither read nor write the shared cache
