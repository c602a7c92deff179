# From the top of the repository: docker build --file infra/deploy/Dockerfile --tag nightroost .
FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --package nightroost \
    && install -D --target-directory=/out target/release/roost target/release/roost-agent

# Sandboxes see this image's /usr. Tools that it lacks come from conda-forge.
FROM debian:trixie-slim
# Debian drops a version once it is replaced, so a pin would break the build at each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates curl git python3 python3-pip python3-venv util-linux \
    && rm -rf /var/lib/apt/lists/* \
    && dpkg --compare-versions "$(dpkg-query --show --showformat='${Version}' bubblewrap)" ge 0.11
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 roost \
    && useradd --uid 10001 --gid roost --create-home --shell /usr/sbin/nologin roost \
    && install --directory --owner=roost --group=roost --mode=0700 \
        /var/lib/nightroost /var/lib/nightroost/blobs /var/lib/nightroost/cache /var/lib/nightroost/journal
COPY --from=build /out/ /usr/local/bin/

USER 10001:10001
ENV ROOST_DATA=/var/lib/nightroost
ENTRYPOINT ["roost"]
CMD ["--help"]
