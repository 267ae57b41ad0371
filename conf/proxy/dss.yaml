# DSS, of TF-TAS.
name: dss
variant: intended  # the formula; released: what its public code computes
cache: true  # false: neither read nor write the shared cache
