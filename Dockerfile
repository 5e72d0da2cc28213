# The HTTP server. The project's tests do not build this image: see docs/guides/server.md.
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /source/
COPY alembic /source/alembic
COPY comind_pg /source/comind_pg
COPY sql /source/sql
RUN pip install --no-cache-dir '/source[server]' && rm -r /source

RUN useradd --create-home comind
USER comind
WORKDIR /home/comind

EXPOSE 8700
# Without the database, which a check every 30 seconds would keep from sleeping.
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8700/healthz?database=false')"]
ENTRYPOINT ["comind-pg"]
CMD ["serve", "--host", "0.0.0.0"]
