# EVA-L at 196 px. Its head reads the mean patch token.
name: eva_large_patch14_196.in22k_ft_in1k
pretrained: true
img_size: null
