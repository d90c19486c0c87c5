#!/usr/bin/env bash
# Evaluates one shard for each task of an array that counts from 1. The arguments are a folder for
# the shards, and then those of `scorebound eval`:
#   sbatch --array=1-8 --gpus=1 slurm/eval.sbatch shards runs/cifar --bounds --samples 4096
#   scorebound merge shards/*/ --out bounds
# A task that is requeued continues where it was. To run some tasks again, set SHARDS to the whole count.
# The cores draw noise and launch kernels for a GPU, and do all the work without one.
#SBATCH --job-name=scorebound-eval
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

folder=$1
shift
exec "${SCOREBOUND:-scorebound}" eval "$@" \
    --shard "$SLURM_ARRAY_TASK_ID/${SHARDS:-$SLURM_ARRAY_TASK_MAX}" --out "$folder/$SLURM_ARRAY_TASK_ID"
