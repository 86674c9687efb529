# A job on each GPU, or else on each core (launcher.jobs)
name: parallel
