#!/bin/sh
# Run a command beside a Docker engine of its own, which has no network and shares nothing with
# the machine's engine. It needs root. The command finds it in SYNAPSE_TESTS_DOCKER_HOST.
set -eu
folder=$(mktemp -d)
chmod 755 "$folder"
echo '{}' > "$folder/daemon.json"

# Group 65534 is for the tests that run as an unprivileged user.
unshare --mount --net sh -c 'mount -t tmpfs tmpfs /run && ip link set lo up && exec "$@"' sh \
    dockerd --config-file "$folder/daemon.json" --data-root "$folder/data" \
    --exec-root "$folder/exec" --pidfile "$folder/pid" --host "unix://$folder/docker.sock" \
    --group 65534 --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
    > "$folder/log" 2>&1 &
engine=$!
trap 'kill "$engine"; wait "$engine"; rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM

export SYNAPSE_TESTS_DOCKER_HOST="unix://$folder/docker.sock"
until docker --host "$SYNAPSE_TESTS_DOCKER_HOST" version > /dev/null 2>&1; do
    kill -0 "$engine" 2> /dev/null || { cat "$folder/log" >&2; exit 1; }
    sleep 0.2
done
"$@"
