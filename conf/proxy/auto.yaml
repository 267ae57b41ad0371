# The paper's proxy in the paper's experiments; elsewhere a ranker that does not lose to parameter count.
defaults:
  - entropy
  - _self_

auto: true  # any proxy key that you set, apart from cache, selects the paper's proxy
