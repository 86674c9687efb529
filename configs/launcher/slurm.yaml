# A Slurm job array, through submitit (launcher.slurm.*)
name: slurm
