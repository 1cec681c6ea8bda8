# Any base with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /source
COPY requirements.txt ./
RUN python3 -m venv /opt/kubevitals \
 && /opt/kubevitals/bin/pip install --no-cache-dir --no-deps --only-binary :all: -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY exporter exporter
RUN /opt/kubevitals/bin/pip install --no-cache-dir --no-deps . \
 && /opt/kubevitals/bin/pip check \
 && /opt/kubevitals/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
ARG BASE_IMAGE
ARG VERSION=0.2.0
ARG REVISION=""
ARG SOURCE=""
LABEL org.opencontainers.image.title="kubevitals" \
      org.opencontainers.image.description="Tells whether a Kubernetes cluster works, and names the cause if not" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version="${VERSION}" \
      org.opencontainers.image.revision="${REVISION}" \
      org.opencontainers.image.source="${SOURCE}" \
      org.opencontainers.image.base.name="${BASE_IMAGE}"
COPY --from=build /opt/kubevitals /opt/kubevitals
ENV PATH=/opt/kubevitals/bin:$PATH PYTHONDONTWRITEBYTECODE=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 10370 10371
ENTRYPOINT ["kubevitals"]
CMD ["serve"]
