# From the repository's root: docker build -f deploy/Dockerfile -t muster:0.2.0 .
# The two images must have the same C library.
ARG BUILDER=rust:1.95-trixie
ARG BASE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILDER} AS build
COPY . /source
RUN cargo install --locked --path /source/cli --root /built --profile dist

FROM ${BASE}
COPY --from=build /built/bin/muster /usr/local/bin/muster
USER 65532:65532
ENV MUSTER_METRICS_LISTEN=0.0.0.0:9464
EXPOSE 9464
ENTRYPOINT ["/usr/local/bin/muster"]
