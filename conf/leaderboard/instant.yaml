# The proxies that need no network. An entry has the keys of the proxy group; its name is by default its label.
limit: null  # a seeded sample of this many rows of each task
proxies:
  recommended: {}
  params: {}
  flops: {}
  depth: {}
  entropy: {engine: closed_form}
  entropy_all: {name: entropy, engine: closed_form, features: qkv+mhsa_out+m1+m2}
  entropy_embedding: {name: entropy, engine: closed_form, axis: embedding}
  entropy_embedding_all: {name: entropy, engine: closed_form, axis: embedding, features: qkv+mhsa_out+m1+m2}
  min_eigen: {engine: closed_form}
  min_eigen_embedding: {name: min_eigen, engine: closed_form, axis: embedding, features: qkv+m1+m2}
