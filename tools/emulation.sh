# Sourced by the two emulation scripts.

# on_cpu BUILDS PYTHON QEMU...: check that this emulated CPU gets exactly these builds, and hold
# them against the oracle: each briefly, and the fastest at length.
on_cpu() {
    local builds=$1 python=$2 wrapper=$scratch/python
    shift 2
    echo "== $*"
    # Python takes the wrapper for its own path, so that its child processes are emulated too.
    printf '#!/bin/sh\nexec %s -0 "$0" %s "$@"\n' "$*" "$python" >"$wrapper"
    chmod +x "$wrapper"
    "$wrapper" -m cknn | tee "$scratch/report"
    test "$(awk -F: '/equals the oracle/ { print $1 }' "$scratch/report" | xargs)" = "$builds"
    "$wrapper" -m pytest -q tests/core/test_build.py -k every_build_can_be_imported
    "$wrapper" tools/campaign.py --problems 200 --processes 1 --isa "${builds%% *}"
    CKNN_ISA=${builds%% *} "$wrapper" -m pytest -q tests/engines -k "133200 or (cells and euclidean)"
}
