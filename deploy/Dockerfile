# From the repository's root: docker build -f deploy/Dockerfile -t banditstream .
FROM python:3.11 AS build
COPY . /source
RUN python -m venv /opt/banditstream \
    && /opt/banditstream/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.11-slim
COPY --from=build /opt/banditstream /opt/banditstream
RUN useradd --uid 10001 --home-dir /data banditstream && install -d -o 10001 /data
USER 10001
# The code is read-only, so compiled loops are kept elsewhere.
ENV PATH=/opt/banditstream/bin:$PATH BANDITSTREAM_DATA=/data NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /data
ENTRYPOINT ["banditstream"]
CMD ["--help"]
