#!/usr/bin/env bash
# Trains until done, across time limits and pre-emptions. The arguments are those of `scorebound train`:
#   sbatch --time=4:00:00 --gpus=2 slurm/train.sbatch --config configs/cifar10-elbo.toml --devices all --out runs/cifar
# One process drives all cards. Allow four cores for each, so beyond two cards raise --cpus-per-task.
#SBATCH --job-name=scorebound-train
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120
set -u

"${SCOREBOUND:-scorebound}" train --resume "$@" &
training=$!

# Shortly before the time limit: save, and go back into the queue.
trap 'kill -TERM $training; wait $training; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
# Pre-empted or cancelled: save. Slurm itself requeues a job that it pre-empts.
trap 'kill -TERM $training; wait $training; exit' TERM
wait $training
