# The rate and the weight decay are the recipe's.
_target_: torch.optim.AdamW
