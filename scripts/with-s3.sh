#!/usr/bin/env bash
# Runs a command while a throwaway S3 server (SeaweedFS) listens on loopback.
#
#   scripts/with-s3.sh cargo test --features object-store -- --ignored s3
#
# The command finds the endpoint in BLOCKTENSOR_TEST_S3, an empty bucket in BLOCKTENSOR_TEST_S3_BUCKET, and the
# endpoint and keys in the usual AWS_ variables. The first run installs the server under .tools/.
# Needs curl, python3, and one of micromamba, mamba or conda.
set -euo pipefail

if (($# == 0)); then
    echo "usage: $0 COMMAND [ARGUMENT...]" >&2
    exit 2
fi

version=4.18
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$root/.tools/seaweedfs-$version
"$root/scripts/conda-install.sh" "$prefix" "seaweedfs=$version"

# The caller's own account must play no part.
unset "${!AWS_@}" "${!WEED_@}"
export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1
key=blocktensor-test-key secret=blocktensor-test-secret bucket=blocktensor-test

read -r s3 s3_grpc master master_grpc volume volume_grpc filer filer_grpc < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(8)]
print(*(each.getsockname()[1] for each in sockets))')
endpoint=http://127.0.0.1:$s3

data=$(mktemp -d)
server=
stop() {
    if [[ -n $server ]]; then
        # Its data is about to be deleted, so there is nothing to wait for.
        kill -KILL "$server" 2>/dev/null || true
        wait "$server" 2>/dev/null || true
    fi
    rm -rf "$data"
    # No flag moves these.
    rm -f /tmp/seaweedfs-{"s3-grpc-$s3_grpc","master-grpc-$master_grpc"}.sock \
        /tmp/seaweedfs-{"volume-grpc-$volume_grpc","filer-grpc-$filer_grpc"}.sock
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

cat >"$data/s3.json" <<JSON
{"identities": [{
    "name": "test",
    "credentials": [{"accessKey": "$key", "secretKey": "$secret"}],
    "actions": ["Admin", "Read", "Write", "List", "Tagging"]
}]}
JSON

(cd "$data" && exec "$prefix/bin/weed" -logtostderr=true server -dir="$data" \
    -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -master.port="$master" -master.port.grpc="$master_grpc" -master.volumeSizeLimitMB=1024 \
    -volume.port="$volume" -volume.port.grpc="$volume_grpc" -volume.max=64 -volume.minFreeSpace=200MiB \
    -filer.port="$filer" -filer.port.grpc="$filer_grpc" -filer.localSocket="$data/filer.sock" \
    -s3 -s3.port="$s3" -s3.port.grpc="$s3_grpc" -s3.port.iceberg=0 -s3.iam=false \
    -s3.localSocket="$data/s3.sock" -s3.config="$data/s3.json") >"$data/log" 2>&1 &
server=$!

request() {
    curl --disable --silent --fail --max-time 20 --output /dev/null \
        --aws-sigv4 aws:amz:us-east-1:s3 --user "$key:$secret" \
        --header "x-amz-content-sha256: UNSIGNED-PAYLOAD" --request "$1" "$endpoint/$2" "${@:3}"
}

# The gateway answers before it can store anything, so wait for a whole write.
deadline=$((SECONDS + 90))
until { request PUT "$bucket" || true; } && request PUT "$bucket/ready" --data-binary "@$data/s3.json"; do
    if ((SECONDS > deadline)) || ! kill -0 "$server" 2>/dev/null; then
        echo "$0: the S3 server did not start; its log ends:" >&2
        tail -n 30 "$data/log" >&2
        exit 1
    fi
    sleep 0.2
done
request DELETE "$bucket/ready"

export BLOCKTENSOR_TEST_S3=$endpoint BLOCKTENSOR_TEST_S3_BUCKET=$bucket
export AWS_ENDPOINT_URL=$endpoint AWS_REGION=us-east-1 AWS_ALLOW_HTTP=true AWS_EC2_METADATA_DISABLED=true
export AWS_ACCESS_KEY_ID=$key AWS_SECRET_ACCESS_KEY=$secret
"$@"
