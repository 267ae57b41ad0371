# The fine-tuning of +experiment=tailor. tailor.epochs sets its length, a tenth of which is warm-up.
name: tailor
keep: best
batch_size: 32
device_batch_size: 32
tune: all  # or lora or norm
lora_rank: 8
lr: 5e-4  # of the head; tailor.layer_decay lowers it block by block, and small weights get less
warmup_lr: 0
min_lr: 0
weight_decay: 0.05
drop_path: 0
flip: 0.5
label_smoothing: 0.1
