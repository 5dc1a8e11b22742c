FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/toolfab ./cmd/toolfab && mkdir -m 0700 /out/state

# This image has no shell, Node or Python. For command tasks and stdio servers,
# copy /toolfab into an image that has their programs.
FROM gcr.io/distroless/static:nonroot
COPY --from=build /out/toolfab /toolfab
COPY --from=build --chown=nonroot:nonroot /out/state /var/lib/toolfab
ENV TOOLFAB_STATE_DIR=/var/lib/toolfab
VOLUME /var/lib/toolfab
WORKDIR /etc/toolfab
EXPOSE 8001
ENTRYPOINT ["/toolfab"]
CMD ["serve", "--listen", "0.0.0.0:8001", "--log-format", "json"]
