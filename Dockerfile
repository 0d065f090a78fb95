FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/siltmq ./cmd/siltmq && mkdir /out/data

FROM scratch
# For shovels and federation over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/siltmq /usr/bin/siltmq
COPY --from=build --chown=10001:10001 /out/data /var/lib/siltmq
USER 10001:10001
# guest may log in only from inside the container, so set SILTMQ_DEFAULT_USER
# and SILTMQ_DEFAULT_PASS for the first start.
# The listeners are fallbacks, so that a configuration file can move or close
# them. The data directory is not: the volume and the health check depend on it.
ENV SILTMQ_DATA_DIR=/var/lib/siltmq SILTMQ_FALLBACK_AMQP_LISTEN=5672 SILTMQ_FALLBACK_HTTP_LISTEN=15672
VOLUME /var/lib/siltmq
EXPOSE 5672 15672
HEALTHCHECK --interval=10s CMD ["/usr/bin/siltmq", "ctl", "check_running"]
ENTRYPOINT ["/usr/bin/siltmq"]
CMD ["serve"]
