# Exports models, and serves them with Triton on a CPU. It starts with nothing to download.
# From the repository's root: docker build -f deploy/models.Dockerfile -t feedsift-models .
FROM python:3.14-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
RUN UV_PROJECT_ENVIRONMENT=/opt/feedsift /opt/uv/bin/uv sync --project /src --frozen --no-editable --no-cache --compile-bytecode --extra models

FROM python:3.14-slim-bookworm
COPY --from=build /opt/feedsift /opt/feedsift
RUN useradd --create-home --uid 10001 feedsift && install -d -o feedsift /models
ENV PATH=/opt/feedsift/bin:$PATH HOME=/home/feedsift
USER 10001
ARG MODEL=default
ENV FEEDSIFT_MODEL=$MODEL
# This also downloads the older Python that Triton needs.
RUN feedsift serve --prepare
# Unset this to export a model whose encoders are not in the image.
ENV HF_HUB_OFFLINE=1
ENTRYPOINT ["feedsift"]
CMD ["serve", "--host", "0.0.0.0"]
