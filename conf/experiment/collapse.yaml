# @package _global_
# Draw the singular-value spectra of one architecture's features
defaults:
  - override /task: collapse

default_arch: autoformer:d192:h3-3-3-3-3-3-3-3-3-3-4-3-3:r3.5-3.5-3-3.5-3-3-4-4-3.5-4-3.5-4-3.5  # AutoFormer-T
proxy:
  features: q+k+v+mhsa_out+m1+m2
