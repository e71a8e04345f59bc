# From the repository's root: docker build --file packaging/Dockerfile --tag spliceway .

FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends jq
WORKDIR /source
COPY . .
RUN scripts/package --format tar --output /packages \
    && mkdir /unpacked \
    && tar --extract --file /packages/*.tar.gz --directory /unpacked --strip-components 1

FROM debian:bookworm-slim
COPY --from=build /unpacked /usr/local
RUN useradd --uid 10001 --user-group --home-dir /var/lib/spliceway spliceway \
    && install --directory --owner spliceway --group spliceway /var/lib/spliceway \
    && mkdir /etc/spliceway \
    && printf '%s\n' log.dirs=/var/lib/spliceway/data listeners=PLAINTEXT://0.0.0.0:9092 \
        metrics.listen=0.0.0.0:9404 >/etc/spliceway/server.properties
ENV SPLICEWAY_CONFIG=/etc/spliceway/server.properties
USER 10001:10001
WORKDIR /var/lib/spliceway
VOLUME /var/lib/spliceway
EXPOSE 9092 9404
ENTRYPOINT ["spliceway"]
CMD ["serve"]
