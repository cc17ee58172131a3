# Images for Vertex AI's --image. Build from the repository's root, after scripts/wheel;
# docs/cloud/vertex.md has the commands.
#   --target trainer --build-arg HARDWARE=cpu|gpu|tpu   TensorFlow (default, gpu)
#   --target trainer --build-arg HARDWARE=jax-gpu|jax-tpu   JAX, also on a Pod
#   --target pod                                        TensorFlow on a Pod; the wheel is for Python 3.10

# It must match the wheel's.
ARG PYTHON=3.11

# Its entry point sets the Pod up, so it stays.
FROM us-docker.pkg.dev/vertex-ai/training/tf-tpu-pod-base-cp310:latest AS pod
COPY python/shardline/_vertex/requirements /requirements
RUN cd /requirements && \
    python3 -m pip install --no-cache-dir -r common.txt -r tpu.txt && \
    ln -sf "$(python3 -c 'import libtpu; print(libtpu.get_library_path())')" /lib/libtpu.so
RUN --mount=source=dist,target=/dist python3 -m pip install --no-index --find-links /dist shardline
ENV NEXT_PLUGGABLE_DEVICE_USE_C_API=true \
    TF_PLUGGABLE_DEVICE_LIBRARY_PATH=/lib/libtpu.so

FROM python:${PYTHON}-slim-trixie AS trainer
ARG HARDWARE=gpu
COPY python/shardline/_vertex/requirements /requirements
# KerasHub would replace TensorFlow's TPU build with the ordinary one.
RUN cd /requirements && \
    pip install --no-cache-dir -r common.txt -r "$HARDWARE.txt" \
      $(case $HARDWARE in (jax-*) echo -r cpu.txt -r jax.txt ;; esac) \
      $([ "$HARDWARE" = tpu ] || echo -r presets.txt -r dinov2.txt)
RUN --mount=source=dist,target=/dist pip install --no-index --find-links /dist shardline
# Where Vertex AI puts the host's driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
