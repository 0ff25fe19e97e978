# The worker, the producer, `act` and the console. It has no torch and needs no model files.
# From the repository's root: docker build -f deploy/worker.Dockerfile -t feedsift-worker .
FROM python:3.14-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
RUN UV_PROJECT_ENVIRONMENT=/opt/feedsift /opt/uv/bin/uv sync --project /src --frozen --no-editable --no-cache --compile-bytecode --extra console --extra aws

FROM python:3.14-slim-bookworm
COPY --from=build /opt/feedsift /opt/feedsift
RUN useradd --create-home --uid 10001 feedsift && install -d -o feedsift /state
ENV PATH=/opt/feedsift/bin:$PATH FEEDSIFT_STATE_DIR=/state
USER 10001
ENTRYPOINT ["feedsift"]
CMD ["worker"]
