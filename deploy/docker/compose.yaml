# export WORKSPACE=~/code/shop
# docker compose run --rm gateway init
# docker compose up --detach
name: coding-agent-gateway

services:
  gateway:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    restart: unless-stopped
    stop_grace_period: 40s
    volumes:
      - home:/home/gateway
      - ${WORKSPACE:?set WORKSPACE to the folder that the agent works in}:/workspace
    logging:
      driver: local

volumes:
  home:
