# vitlab's own table: sub-networks of pretrained ViTs within 0.15 GMAC, fine-tuned on 20 classes of CIFAR-100.
name: tailoring
limit: null  # a seeded sample of this many rows
min_params: null
max_params: null
