# The engine's networks can't reach the lab's, so the API server is relayed through a socket file.
services:
  kubernetes:
    image: ${MUSTER_BASE_IMAGE}
    command: socat TCP-LISTEN:6443,fork,reuseaddr UNIX-CONNECT:/relay/api
    stop_signal: SIGKILL
    volumes: ["./relay:/relay"]
