#!/bin/sh
# A short run of water on rutile (110) with the published committee, and its interface analysis.
#
#     sh simulations/potentials/rutile.sh tio2-h2o/ results/
#
# tio2-h2o is from water-ice-group/simple-MLP. It takes about three minutes on one core.
set -eu
published=$1 out=$2

mkdir -p "$out"
python "$(dirname "$0")/rutile_slab.py" "$out/start.xyz"
# The first steps relax a structure that was built by rule, so their alarms must not stop the run.
insitu potential run "$published" "$out/start.xyz" --out "$out/run" \
    --equilibration 2 --time 5 --interval 20 --stop-after 0
insitu potential interface "$out/run" --model "$published" --repeats 4 2 --out "$out/interface"
