# Images for Dataflow. Build from the repository's root; docs/cloud/dataflow.md has the commands.
#   --target worker     Beam's image with Shardline and the HEIC, AVIF and TIFF codecs (default)
#   --target launcher   a Flex Template's launcher
#   --target wheel      only the wheel, with --output DIR

# Both must match the environment that starts the job.
ARG PYTHON=3.11
ARG BEAM=2.78.0

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS build
WORKDIR /src
COPY scripts/packages/build.txt /tmp/
RUN apt-get update && \
    grep -v '^#' /tmp/build.txt | xargs apt-get install -y --no-install-recommends && \
    pip install auditwheel nanobind patchelf wheel
COPY . .
RUN pip install --no-deps . && python -m shardline.wheel /wheel

FROM scratch AS wheel
COPY --from=build /wheel/ /

FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS installed
RUN apt-get update && \
    apt-get install -y --no-install-recommends libheif1 libtiff6 && \
    rm -rf /var/lib/apt/lists/*
RUN --mount=from=wheel,target=/wheel pip install --no-cache-dir /wheel/*.whl

FROM gcr.io/dataflow-templates-base/python3-template-launcher-base AS template-tools

FROM installed AS launcher
COPY --from=template-tools /opt/google/dataflow/python_template_launcher /opt/google/dataflow/
COPY docker/template.py /template/
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/template.py
ENTRYPOINT ["/opt/google/dataflow/python_template_launcher"]

# It keeps Beam's entry point, /opt/apache/beam/boot.
FROM installed AS worker
