# The rate and the weight decay are the recipe's, and made for AdamW: try recipe.lr=0.05 recipe.weight_decay=1e-4.
_target_: torch.optim.SGD
momentum: 0.9
nesterov: true
