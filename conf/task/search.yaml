defaults:
  - /proxy_keys
  - _self_

name: search
