FROM python:3.13-slim AS build
COPY requirements/runtime.txt /src/
RUN python -m venv /opt/scoreline \
    && /opt/scoreline/bin/pip install --no-cache-dir --no-deps -r /src/runtime.txt
COPY pyproject.toml README.md LICENSE /src/
COPY app /src/app
RUN /opt/scoreline/bin/pip install --no-cache-dir --no-deps /src \
    && /opt/scoreline/bin/pip check \
    && /opt/scoreline/bin/pip uninstall --yes pip

FROM python:3.13-slim
COPY --from=build /opt/scoreline /opt/scoreline
ENV PATH=/opt/scoreline/bin:$PATH \
    SCORELINE_HOST=0.0.0.0 \
    SCORELINE_PORT=8000 \
    MPLCONFIGDIR=/tmp/matplotlib
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=3s --start-period=10s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['SCORELINE_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["scoreline"]
CMD ["serve"]
