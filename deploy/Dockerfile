# Build from the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION="$(git describe --tags --always)" .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/gaojian ./cmd/gaojian && mkdir /out/data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/gaojian /usr/local/bin/gaojian
COPY --from=build --chown=nonroot:nonroot /out/data /data
ENV GAOJIAN_DATA=/data GAOJIAN_LISTEN=:8080 GAOJIAN_GRPC_LISTEN=:8081 GAOJIAN_NATS_LISTEN=:4222
VOLUME /data
EXPOSE 8080 8081 4222
ENTRYPOINT ["/usr/local/bin/gaojian"]
CMD ["serve"]
