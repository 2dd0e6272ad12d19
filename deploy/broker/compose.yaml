# A broker for a fleet whose `url` is tls://THIS-HOST:4222. Whoever controls it has a shell on
# every machine. docs/machines.md has the rest.
#
# mkdir nats, and put this host's certificate and its key there as cert.pem and key.pem
# gateway machines broker-config > nats/nats.conf
# docker compose up --detach
#
# After each `gateway machines add`, write nats.conf again, and reload it:
# docker compose kill --signal HUP broker
name: coding-agent-gateway-broker

services:
  broker:
    image: nats:2
    command: ["--config", "/etc/nats/nats.conf"]
    restart: unless-stopped
    read_only: true
    ports:
      - "4222:4222"
    volumes:
      - ./nats:/etc/nats:ro
    logging:
      driver: local
