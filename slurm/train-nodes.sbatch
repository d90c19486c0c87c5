#!/usr/bin/env bash
# Trains on several nodes until done, across time limits and pre-emptions, with one rank for each card. It needs a build
# with the feature `mpi`. The arguments are those of `scorebound train`:
#   sbatch --time=4:00:00 --nodes=4 slurm/train-nodes.sbatch --config configs/cifar10-elbo.toml --out runs/cifar
# Set --ntasks-per-node and --gpus-per-node to the number of cards in a node.
#SBATCH --job-name=scorebound-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -u

srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" "${SCOREBOUND:-scorebound}" train --resume "$@" &
training=$!

# srun passes SIGUSR1 on to the ranks, which then stop with a checkpoint.
# Shortly before the time limit: save, and go back into the queue.
trap 'kill -USR1 $training; wait $training; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# Pre-empted or cancelled: Slurm signals the ranks itself, and requeues a job that it pre-empts.
trap 'wait $training; exit' TERM
wait $training
