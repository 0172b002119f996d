#!/bin/sh
# Tells Coldloop of each large job, and holds the job back while the hall cools ahead of it.
# In slurm.conf: PrologSlurmctld=/etc/slurm/slurm-prolog.sh
# Slurm's user must be in the group coldloop. From another machine, send the same order over MQTT.

: "${COLDLOOP:=/opt/coldloop/bin/coldloop}" "${COLDLOOP_STATE_DIR:=/var/lib/coldloop}"
: "${NODE_KW:=8}" "${LEAST_KW:=200}" "${LEAD_S:=120}"
export COLDLOOP_STATE_DIR PATH=/usr/bin:/bin

load_kw=$((${SLURM_JOB_NUM_NODES:-0} * NODE_KW))
if [ "$load_kw" -ge "$LEAST_KW" ] &&
    "$COLDLOOP" expect "$load_kw kW" --in "${LEAD_S}s" --reason "Slurm job $SLURM_JOB_ID"; then
    sleep "$LEAD_S"
fi
# A prolog that fails requeues the job, and cooling is safe without a notice.
exit 0
