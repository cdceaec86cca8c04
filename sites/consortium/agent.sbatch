#!/bin/bash
# A site's agent as a Slurm job that outlives its time limit: see docs/guides/hospital-network.md.
# Submit it from the folder that has site.toml, with `federated` on your PATH. End it with scancel.
#SBATCH --job-name=federated-site
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=24:00:00
#SBATCH --dependency=singleton
#SBATCH --requeue
#SBATCH --signal=B:USR1@120
#SBATCH --open-mode=append

umask 077  # the log can name subjects and their files
federated site run site.toml >>agent.log 2>&1 &
agent=$!

# Slurm warns of the time limit with USR1. Putting the job back in the queue also stops the agent.
trap 'scontrol requeue "$SLURM_JOB_ID"; wait "$agent"; exit' USR1
wait "$agent"
