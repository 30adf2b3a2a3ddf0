#!/bin/sh
# Installs what the dashboard's and the deployment's tests need. For Debian, as root, with micromamba.
set -eu
if ! command -v chromium >/dev/null || ! command -v promtool >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium prometheus
fi
# Debian's own docker-compose is version 1, which cannot read docker-compose.yml.
if ! command -v docker-compose >/dev/null; then
    micromamba create -y -q -p /opt/docker-compose -c conda-forge docker-compose
    ln -s /opt/docker-compose/bin/docker-compose /usr/local/bin/
fi
