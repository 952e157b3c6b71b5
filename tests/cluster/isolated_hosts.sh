#!/usr/bin/env bash
# isolated_hosts.sh BASE SCRIPT: run SCRIPT on the head of three hosts that share no folder.
# It must run in new PID, mount and network namespaces, whose end also ends every Ray process.
# The hosts have a bridge between them and no route to anywhere else.
set -euo pipefail
base=$1
export HOME=$base/home TMPDIR=$base/tmp RAY_TMPDIR=$base/tmp
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 RAY_USAGE_STATS_ENABLED=0
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=a-token-for-this-test
small=(--object-store-memory 200000000)

mkdir -p "$HOME" "$TMPDIR"
echo 'provider: {type: local}' >"$HOME/ray_bootstrap_config.yaml"
ip link set lo up
ip link add bridge0 type bridge
ip address add 10.77.0.1/24 dev bridge0
ip link set bridge0 up
ray start --head --node-ip-address 10.77.0.1 --num-cpus 0 "${small[@]}" >/dev/null

worker='
  mount -t tmpfs tmpfs "$0" && mount -t tmpfs tmpfs /dev/shm && mkdir "$HOME" "$TMPDIR"
  until ip link show eth0 >/dev/null 2>&1; do sleep 0.1; done
  ip link set lo up && ip address add "$1/24" dev eth0 && ip link set eth0 up
  exec ray start --block --address 10.77.0.1:6379 --node-ip-address "$1" --num-cpus 1 "${@:2}"'
for n in 2 3; do
  unshare --net --mount bash -ec "$worker" "$base" "10.77.0.$n" "${small[@]}" >/dev/null &
  until [ "$(readlink /proc/$!/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.1; done
  ip link add "veth$n" type veth peer name eth0 netns $!
  ip link set "veth$n" master bridge0 up
done
bash -ec "$2"
