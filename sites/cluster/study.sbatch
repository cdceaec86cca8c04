#!/bin/bash
# Starts a Ray cluster on a Slurm job's nodes, and runs a study on it: see docs/guides/cluster.md.
# Submit it from the folder that has study.toml, with `federated` on your PATH. Every node must see that
# folder, your home folder and the sites' files. In the study file, leave out `address` and each site's `node`.
#SBATCH --job-name=federated-study
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

address_of() { getent ahostsv4 "$1" | awk 'NR == 1 {print $1}'; }

# Returns once the node is in the cluster, and fails if it ends first.
start_node() {
  local log="node-$1.log"
  : >"$log"
  srun --nodes=1 --ntasks=1 --nodelist="$1" \
    federated cluster start --name "$1" --ip "$(address_of "$1")" "${@:2}" >"$log" 2>&1 &
  until grep --quiet -E 'is running at|has joined' "$log"; do
    kill -0 $! 2>/dev/null || { cat "$log"; exit 1; }
    sleep 1
  done
}

mapfile -t nodes < <(scontrol show hostnames)  # this script runs on the first
head="$(address_of "${nodes[0]}"):6379"
start_node "${nodes[0]}"
for node in "${nodes[@]:1}"; do
  start_node "$node" --join "$head"
done

# Slurm ends the nodes when this ends. A job that is put back in the queue goes on from the checkpoints.
RAY_ADDRESS=$head federated fit study.toml --out results
