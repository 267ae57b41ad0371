# EVA-L at 196 px. Its head reads the mean patch token.
defaults: [none, _self_]

name: eva_large_patch14_196.in22k_ft_in1k
