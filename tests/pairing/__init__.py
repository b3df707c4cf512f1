"""Programs that try whether a lane joins the two ends of one TCP connection, and nothing else."""
