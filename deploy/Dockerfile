# From the repository's root: docker build -f deploy/Dockerfile -t otolith .
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
ARG PROFILE=dist
RUN binary=$(deploy/build) \
    && install -D -m 755 "$binary" /image/otolith \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
    && install -m 644 LICENSE /usr/share/common-licenses/LGPL-2.1 /image/ \
    && install -m 644 /usr/share/doc/libc6/copyright /image/glibc-copyright \
    && install -d -m 1777 /image/tmp

FROM scratch
LABEL org.opencontainers.image.title="Otolith" \
    org.opencontainers.image.description="A telemetry collector for Kubernetes and GPU clusters" \
    org.opencontainers.image.licenses="Apache-2.0 AND LGPL-2.1-or-later"
COPY --from=build /image/ /
# glibc would keep freed memory for each thread, so Otolith would grow with its node's cores.
ENV MALLOC_ARENA_MAX=1
USER 65532:65532
ENTRYPOINT ["/otolith"]
