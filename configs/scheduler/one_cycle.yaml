# Warmup to fit.lr, then annealing (scheduler.warmup_fraction)
name: one_cycle
