# Also the proxies that pass one image through each network.
defaults:
  - instant
  - _self_

limit: 100
proxies:
  entropy_forward: {name: entropy}
  min_eigen_forward: {name: min_eigen, u: 8}
  meco: {}
  synflow: {}
  dss: {}
  dss_plus: {}
  autoprox_a: {}
