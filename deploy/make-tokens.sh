#!/bin/sh
# Writes random tokens for docker-compose.yml to .env, unless it has them already.
set -eu
file=${1:-$(dirname "$0")/../.env}
umask 077
for name in CLIENT_TOKEN OPERATE_TOKEN; do
    grep -qs "^$name=" "$file" ||
        printf '\n%s=%s\n' "$name" "$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')" >>"$file"
done
echo "The tokens are in $file. The dashboard asks for OPERATE_TOKEN."
