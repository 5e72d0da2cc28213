from scripts.schema.databases import temporary_server
from scripts.schema.generate import generate

with temporary_server() as server_url:
    generate(server_url)
