# The recipe gives its length, warm-up and least rate.
_target_: timm.scheduler.CosineLRScheduler
